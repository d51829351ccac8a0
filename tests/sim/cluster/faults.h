// The faults that only a cluster can have, other than the loss of disks and of etcd's data.
#pragma once

#include "tests/sim/cluster/deployment.h"

namespace escrow::sim {

class Faults {
 public:
  explicit Faults(Deployment& deployment) : world_(deployment.world), deployment_(deployment) {}

  // Each picks its own victim and duration.
  void Pause();
  void Partition();
  void CutOffEtcd();
  void SetAClock();
  void SlowSomethingDown();

  // Nothing passes between the two, or between the node and any other.
  void Separate(const NodeHost& one, const NodeHost& other, Millis duration);
  void Isolate(const NodeHost& node, Millis duration);
  // Ends the node's process or cuts its power, and keeps it down for this long.
  void TakeDown(NodeHost& node, Millis duration);

 private:
  Millis SomeTime();
  void MayEndLease();

  World& world_;
  Deployment& deployment_;
};

}  // namespace escrow::sim
