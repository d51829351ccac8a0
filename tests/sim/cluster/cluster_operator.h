// Does what `escrowctl cluster` can do.
#pragma once

#include "tests/sim/cluster/deployment.h"

namespace escrow::sim {

class ClusterOperator {
 public:
  explicit ClusterOperator(Deployment& deployment)
      : world_(deployment.world), deployment_(deployment) {}

  // Asks until the cluster is founded.
  void Init();
  void Transfer();
  void Remove();

 private:
  void Ask(NodeHost& node, const v1::Command& command);

  World& world_;
  Deployment& deployment_;
};

}  // namespace escrow::sim
