// Does what `escrowctl cluster` can do, as far as the manual says that it is safe.
#pragma once

#include <string>

#include "tests/sim/cluster/disk_losses.h"

namespace escrow::sim {

class ClusterOperator {
 public:
  // Sets out to found the cluster.
  ClusterOperator(Deployment& deployment, DiskLosses& disk_losses);

  void Transfer();
  void Remove();
  // The node then has to stop by itself.
  void RemoveARunningNode();
  void RepeatInit();
  // etcd is wiped or restored from its snapshot, and the operator sets out to recover the cluster.
  void LoseEtcd();

 private:
  // Until etcd has a roster to believe.
  void Attend();
  void Init(NodeHost& node);
  void Recover();
  bool DoAllNeedInit() const;
  bool IsRestoreWithinLimit();
  void StopAndRemove(NodeHost& node, bool force);
  void AskToRecover(const v1::Command& command);
  void AskToRemove(NodeHost& node, bool force, World::Event then);

  World& world_;
  Deployment& deployment_;
  DiskLosses& disk_losses_;
  int unanswered_inits_ = 0;
  bool was_told_of_founding_ = false;
  bool is_attending_ = true;
  // The node that has lost its disk along with etcd's data.
  std::string lost_with_etcd_;
};

}  // namespace escrow::sim
