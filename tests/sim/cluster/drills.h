// One fault in a calm and whole cluster, to which the manual promises a certain answer in time.
#pragma once

#include "tests/sim/cluster/witness.h"

namespace escrow::sim {

class Drills {
 public:
  Drills(Deployment& deployment, Witness& witness)
      : world_(deployment.world), deployment_(deployment), witness_(witness) {}

  // Runs the world. Afterwards the fault is over, and the cluster has yet to settle.
  void RunOne();

 private:
  void KillTheLeader(NodeHost& leader);
  void RestartAllButOne();
  void LeaveTheLeaderAlone(const NodeHost& leader);
  void FillAFollowersDisk(NodeHost& leader);

  World& world_;
  Deployment& deployment_;
  Witness& witness_;
};

}  // namespace escrow::sim
