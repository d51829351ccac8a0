// Several nodes with their etcd and their links: what can befall them, and what must hold of them
// all.
#pragma once

#include "tests/sim/cluster/checks.h"
#include "tests/sim/cluster/cluster_operator.h"
#include "tests/sim/cluster/disk_losses.h"
#include "tests/sim/cluster/faults.h"

namespace escrow::sim {

class Cluster {
 public:
  Cluster(World& world, Model& model);

  Hosts hosts();
  NodeHost& SomeNode() { return deployment_.SomeNode(); }
  // One of the faults that only a cluster can have.
  void Harm();

  std::string FindDisorder() { return checks_.FindDisorder(); }
  std::string FindDifference() { return checks_.FindDifference(); }

 private:
  World& world_;
  Deployment deployment_;
  Checks checks_;
  Faults faults_{deployment_};
  DiskLosses disk_losses_{deployment_, checks_};
  ClusterOperator operator_{deployment_};
};

}  // namespace escrow::sim
