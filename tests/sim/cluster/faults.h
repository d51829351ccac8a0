// The faults that only a cluster can have, other than those of its disks.
#pragma once

#include "tests/sim/cluster/deployment.h"

namespace escrow::sim {

class Faults {
 public:
  explicit Faults(Deployment& deployment) : world_(deployment.world), deployment_(deployment) {}

  void Pause();
  void Partition();
  void CutOffEtcd();
  void SetAClock();

 private:
  Millis SomeTime();
  void MayEndLease();

  World& world_;
  Deployment& deployment_;
};

}  // namespace escrow::sim
