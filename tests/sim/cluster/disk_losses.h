// Wipes disks and rolls them back, right up to the limit that docs/replication.md states: some
// in-sync node keeps its own disk, and those with an older one are no majority of the in-sync set.
#pragma once

#include <set>
#include <string>

#include "tests/sim/cluster/bit_rot.h"
#include "tests/sim/cluster/checks.h"

namespace escrow::sim {

class DiskLosses {
 public:
  DiskLosses(Deployment& deployment, const Checks& checks, BitRot& rot)
      : world_(deployment.world), deployment_(deployment), checks_(checks), rot_(rot) {}

  void BackUp(NodeHost& node);
  // Wipes it or restores its backup. Does nothing if both would go beyond the limit.
  void LoseDiskOf(NodeHost& victim);
  // Gives whether the limit allowed it.
  bool Wipe(NodeHost& victim);
  // Whether another node is sure to keep all that is committed.
  bool CanDoWithout(const NodeHost& node);
  // Whether every node has its own disk, or has caught up since it lost that.
  bool IsAllMadeGood();
  void NoteWhoHasCaughtUp();

  // The nodes that an operator may be taking off the roster.
  std::multiset<std::string> leaving;

 private:
  bool RollBack(NodeHost& victim);
  void NoteLoss(const NodeHost& victim);
  bool MayGetInSyncUnchecked(NodeHost& node) const;

  World& world_;
  Deployment& deployment_;
  const Checks& checks_;
  BitRot& rot_;
  // The nodes that have lost a disk, and may not have copied all that was on it yet.
  std::set<std::string> lost_;
  // Those of them that were given an older one, even if that has been wiped since.
  std::set<std::string> older_;
};

}  // namespace escrow::sim
