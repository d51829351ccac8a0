#include "tests/sim/cluster/cluster.h"

namespace escrow::sim {

Cluster::Cluster(World& world, Model& model)
    : world_(world), deployment_(world, model), checks_(deployment_, model) {
  for (NodeHost& node : deployment_.nodes) {
    node.on_served = [this, &node](bool is_first) { checks_.OnServed(node, is_first); };
    node.on_sent = [this, &node](const PeerMessage& message, std::uint64_t epoch) {
      checks_.OnSent(node, message, epoch);
    };
  }
  operator_.Init();
}

Hosts Cluster::hosts() {
  Hosts hosts;
  for (NodeHost& node : deployment_.nodes) hosts.push_back(&node);
  return hosts;
}

void Cluster::Harm() {
  disk_losses_.NoteWhoHasCaughtUp();
  checks_.RequireNoForks();
  if (world_.random.Percent(30)) SomeNode().TakeBackup();
  switch (world_.random.Between(0, 11)) {
    case 0:
    case 1:
      return faults_.Pause();
    case 2:
    case 3:
    case 4:
      return faults_.Partition();
    case 5:
      return deployment_.links.BreakALink();
    case 6:
      return faults_.CutOffEtcd();
    case 7:
      return operator_.Transfer();
    case 8:
      return faults_.SetAClock();
    default:
      return world_.scenario.removes_nodes ? operator_.Remove() : disk_losses_.LoseADisk();
  }
}

}  // namespace escrow::sim
