#include "tests/sim/cluster/disk_losses.h"

#include <algorithm>

namespace escrow::sim {

void DiskLosses::BackUp(NodeHost& node) {
  if (!rot_.IsAnyLeft()) node.TakeBackup();
}

void DiskLosses::LoseDiskOf(NodeHost& victim) {
  if (world_.random.Percent(40) || !RollBack(victim)) Wipe(victim);
}

bool DiskLosses::Wipe(NodeHost& victim) {
  if (!CanDoWithout(victim)) return false;
  world_.Count("wiped disk");
  NoteLoss(victim);
  victim.WipeDisk();
  return true;
}

// With three nodes, a second one in any set would be a majority of it.
bool DiskLosses::RollBack(NodeHost& victim) {
  if (!victim.has_backup() || !CanDoWithout(victim)) return false;
  const auto would_be_second = [&](const std::string& name) {
    return name != victim.name() && MayGetInSyncUnchecked(deployment_.Named(name));
  };
  if (MayGetInSyncUnchecked(victim) && std::ranges::any_of(older_, would_be_second)) return false;
  world_.Count("older disk");
  older_.insert(victim.name());
  if (older_.size() > 1) world_.Count("two older disks at once");
  NoteLoss(victim);
  victim.RestoreBackup();
  return true;
}

void DiskLosses::NoteLoss(const NodeHost& victim) {
  world_.Trace("node ", victim.name(), " loses its disk");
  lost_.insert(victim.name());
  if (lost_.size() > 1) world_.Count("two disks lost at once");
}

// The leader may yet propose it for what it acknowledged before it lost its disk.
bool DiskLosses::MayGetInSyncUnchecked(NodeHost& node) const {
  const Etcd& etcd = deployment_.etcd;
  return etcd.MayBeInSync(node.name()) || node.MostAckedIn(etcd.roster().epoch()) > LogPosition{};
}

bool DiskLosses::CanDoWithout(const NodeHost& node) {
  NoteWhoHasCaughtUp();
  return checks_.has_served_on_this_etcd() && !rot_.IsAnyLeft() &&
         std::ranges::any_of(deployment_.nodes, [&](const NodeHost& other) {
           return &other != &node && !lost_.contains(other.name()) &&
                  !leaving.contains(other.name()) && deployment_.etcd.IsSurelyInSync(other.name());
         });
}

bool DiskLosses::IsAllMadeGood() {
  NoteWhoHasCaughtUp();
  return lost_.empty();
}

void DiskLosses::NoteWhoHasCaughtUp() {
  for (const NodeHost& node : deployment_.nodes) {
    if (!checks_.HasAllThatIsCommitted(node)) continue;
    lost_.erase(node.name());
    older_.erase(node.name());
  }
}

}  // namespace escrow::sim
