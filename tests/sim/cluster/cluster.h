// Several nodes with their etcd and their links: what can befall them, and what must hold of them
// all.
#pragma once

#include "tests/sim/cluster/ambushes.h"
#include "tests/sim/cluster/checks.h"
#include "tests/sim/cluster/cluster_operator.h"
#include "tests/sim/cluster/disk_losses.h"
#include "tests/sim/cluster/drills.h"
#include "tests/sim/cluster/faults.h"

namespace escrow::sim {

class Cluster {
 public:
  Cluster(World& world, Model& model);

  Hosts hosts();
  NodeHost& SomeNode() { return deployment_.SomeNode(); }
  // One of the faults that only a cluster can have, and with this chance in percent an ambush.
  void Harm(std::uint32_t ambushes);
  // Only when there is no disorder. Runs the world.
  void Drill() { drills_.RunOne(); }

  std::string FindDisorder() { return checks_.FindDisorder(); }
  std::string FindDifference() { return checks_.FindDifference(); }

 private:
  void OnSent(NodeHost& node, const PeerMessage& message, std::uint64_t epoch);
  void OnRosterChange(const Roster& before, const Roster& after);

  World& world_;
  Deployment deployment_;
  Checks checks_;
  Faults faults_{deployment_};
  BitRot rot_{deployment_};
  DiskLosses disk_losses_{deployment_, checks_, rot_};
  ClusterOperator operator_{deployment_, disk_losses_};
  Witness witness_{deployment_};
  Ambushes ambushes_{deployment_, faults_, disk_losses_, witness_};
  Drills drills_{deployment_, witness_};
  // The followers that have told their position, and not acknowledged anything since.
  std::set<int> unmatched_;
};

}  // namespace escrow::sim
