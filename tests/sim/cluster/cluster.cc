#include "tests/sim/cluster/cluster.h"

namespace escrow::sim {

Cluster::Cluster(World& world, Model& model)
    : world_(world), deployment_(world, model), checks_(deployment_, model) {
  for (NodeHost& node : deployment_.nodes) {
    node.on_served = [this, &node](bool is_first) {
      checks_.OnServed(node, is_first);
      if (!is_first) return;
      witness_.OnLead(node);
      ambushes_.On(Cue::kServes, node);
    };
    node.on_sent = [this, &node](const PeerMessage& message, std::uint64_t epoch) {
      OnSent(node, message, epoch);
    };
  }
  deployment_.etcd.on_change = [this](const Roster& before, const Roster& after) {
    OnRosterChange(before, after);
  };
  witness_.on_confirmed = [this](NodeHost& leader) { ambushes_.On(Cue::kConfirmed, leader); };
  if (world.scenario.has_a_small_disk) {
    world.Count("small disk");
    const std::uint64_t room = world.random.OneOf({16, 48, 96}) * kKiB;
    SomeNode().LoseDiskBut(world.scenario.broker.retention.disk_reserve + room);
  }
}

void Cluster::OnSent(NodeHost& node, const PeerMessage& message, std::uint64_t epoch) {
  checks_.OnSent(node, message, epoch);
  if (message.has_position() && epoch > 0) {
    unmatched_.insert(node.rank());
    ambushes_.On(Cue::kGreeted, node);
  } else if (message.ack().durable() > 0 && unmatched_.erase(node.rank()) > 0) {
    ambushes_.On(Cue::kMatched, node);
  }
}

void Cluster::OnRosterChange(const Roster& before, const Roster& after) {
  // The loss of etcd is worst while a node lacks something, which the snapshot does not tell.
  if (world_.scenario.loses_etcd && after.in_sync_size() < before.in_sync_size() && world_.stormy &&
      world_.random.Percent(40)) {
    deployment_.etcd.TakeSnapshot();
    world_.After(200ms, [this] { witness_.Testify(); });
    world_.After(400ms + world_.random.UpTo(1s), [this] { operator_.LoseEtcd(); });
  }
  if (after.epoch() > before.epoch())
    ambushes_.On(Cue::kElected, deployment_.Named(after.leader()));
  for (NodeHost& node : deployment_.nodes) {
    const bool is_in_sync = HasInSync(after, node.name());
    // The leader spares only the reserves of in-sync nodes, so catching up may have taken this one.
    world_.reserve_was_taken |=
        is_in_sync && !HasInSync(before, node.name()) &&
        node.disk().unused_bytes() < world_.scenario.broker.retention.disk_reserve;
    if (is_in_sync != HasInSync(before, node.name()))
      ambushes_.On(is_in_sync ? Cue::kTakenBack : Cue::kDropped, node);
  }
}

Hosts Cluster::hosts() {
  Hosts hosts;
  for (NodeHost& node : deployment_.nodes) hosts.push_back(&node);
  return hosts;
}

void Cluster::Harm(std::uint32_t ambushes) {
  disk_losses_.NoteWhoHasCaughtUp();
  checks_.RequireNoForks();
  if (world_.random.Percent(40)) disk_losses_.BackUp(SomeNode());
  if (world_.scenario.rots && disk_losses_.IsAllMadeGood() && disk_losses_.leaving.empty())
    rot_.Strike();
  if (world_.scenario.loses_etcd) {
    if (world_.random.Percent(25)) operator_.LoseEtcd();
    if (world_.random.Percent(30)) deployment_.etcd.TakeSnapshot();
  }
  if (world_.scenario.removes_nodes && world_.random.Percent(20)) operator_.RemoveARunningNode();
  if (world_.random.Percent(5)) operator_.RepeatInit();
  if (world_.random.Percent(15)) faults_.SlowSomethingDown();
  if (world_.random.Percent(ambushes)) return ambushes_.LayOne();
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
      if (world_.scenario.removes_nodes && world_.random.Percent(50)) return operator_.Remove();
      return disk_losses_.LoseDiskOf(SomeNode());
  }
}

}  // namespace escrow::sim
