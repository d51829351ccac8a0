// Wipes disks and rolls them back, as far as the manual says that a cluster survives it.
#pragma once

#include <set>
#include <string>

#include "tests/sim/cluster/checks.h"

namespace escrow::sim {

class DiskLosses {
 public:
  DiskLosses(Deployment& deployment, const Checks& checks)
      : world_(deployment.world), deployment_(deployment), checks_(checks) {}

  // Does nothing if that would go beyond the limit.
  void LoseADisk();
  void NoteWhoHasCaughtUp();

 private:
  World& world_;
  Deployment& deployment_;
  const Checks& checks_;
  // The nodes that have lost a disk, and may not have copied all that was on it yet.
  std::set<std::string> lost_;
};

}  // namespace escrow::sim
