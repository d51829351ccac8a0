#include "tests/sim/cluster/disk_losses.h"

#include <algorithm>

namespace escrow::sim {

// What the design promises to survive: some in-sync node keeps its disk.
void DiskLosses::LoseADisk() {
  NodeHost& victim = deployment_.SomeNode();
  const auto keeps_all = [&](const NodeHost& node) {
    return &node != &victim && !lost_.contains(node.name()) &&
           deployment_.etcd.IsSurelyInSync(node.name());
  };
  if (std::ranges::none_of(deployment_.nodes, keeps_all)) return;
  lost_.insert(victim.name());
  if (lost_.size() > 1) world_.Count("two disks lost at once");
  const bool wipes = world_.random.Percent(40);
  world_.Count(wipes ? "wiped disk" : "older disk");
  world_.Trace("node ", victim.name(), " loses its disk");
  wipes ? victim.WipeDisk() : victim.RestoreBackup();
}

void DiskLosses::NoteWhoHasCaughtUp() {
  for (const NodeHost& node : deployment_.nodes) {
    if (checks_.HasAllThatIsCommitted(node)) lost_.erase(node.name());
  }
}

}  // namespace escrow::sim
