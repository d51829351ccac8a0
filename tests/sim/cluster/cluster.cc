#include "tests/sim/cluster/cluster.h"

#include <algorithm>

#include "storage/offline/log_walk.h"

namespace escrow::sim {

Cluster::Cluster(World& world, Model& model) : world_(world), model_(model) {
  for (int rank = 0; rank < world.scenario.nodes; ++rank) {
    NodeHost& node = nodes_.emplace_back(world, model, rank, etcd_, peer_network_);
    node.on_served = [this, &node](bool is_first) {
      if (is_first) OnLead(node);
      RequireCommitsOnAllInSync();
    };
  }
}

Hosts Cluster::hosts() {
  Hosts hosts;
  for (NodeHost& node : nodes_) hosts.push_back(&node);
  return hosts;
}

void Cluster::OnLead(NodeHost& leader) {
  const std::uint64_t epoch = leader.node()->Status().epoch();
  world_.Trace("node ", leader.name(), " serves in epoch ", epoch);
  // It was deposed while it recovered.
  if (epoch < last_epoch_) return;
  world_.Require(std::exchange(last_epoch_, epoch) != epoch, "epoch ", epoch,
                 " has had two leaders");
  if (last_leader_ != nullptr && last_leader_ != &leader) {
    world_.Count(last_leader_->runtime() != nullptr ? "failover behind the old leader's back"
                                                    : "failover");
    world_.NoteJump(leader.wall_offset() - last_leader_->wall_offset());
  }
  last_leader_ = &leader;
  model_.OnStart();
}

NodeHost& Cluster::SomeNode() {
  const std::string& leader = etcd_.roster().leader();
  const bool leads = !leader.empty() && world_.random.Percent(40);
  return nodes_[leads ? std::stoi(leader) : world_.random.Next() % nodes_.size()];
}

Millis Cluster::SomeTime() {
  return world_.random.UpTo(world_.random.OneOf<Millis>({1s, 5s, 10s}));
}

void Cluster::Harm() {
  NoteWhoHasCaughtUp();
  for (NodeHost& node : nodes_) RequireOnePredecessorPerBatch(node);
  if (world_.random.Percent(30)) SomeNode().TakeBackup();
  switch (world_.random.Between(0, 11)) {
    case 0:
    case 1: {
      NodeHost& node = SomeNode();
      world_.Count("paused node");
      world_.Trace("node ", node.name(), " stands still");
      MayEndLease();
      return node.Pause(SomeTime());
    }
    case 2:
    case 3:
    case 4:
      return Partition();
    case 5:
      return peer_network_.BreakALink();
    case 6:
      return CutOffEtcd();
    case 7:
      return Transfer();
    case 8: {
      world_.Count("one node's clock set");
      const auto size = world_.random.OneOf<Millis>({2s, -2s, 2h, -2h});
      return SomeNode().SetWallClockBy(size);
    }
    default:
      return world_.scenario.removes_nodes ? Remove() : LoseADisk();
  }
}

void Cluster::Partition() {
  const int node = SomeNode().rank();
  const Millis duration = SomeTime();
  const auto [deaf, mute] =
      world_.random.OneOf({std::pair(true, true), {true, true}, {true, false}, {false, true}});
  world_.Count(deaf && mute ? "partition" : "one-way partition");
  for (const NodeHost& other : nodes_) {
    if (other.rank() == node || world_.random.Percent(25)) continue;
    world_.Trace("node ", node, mute ? " cannot speak to" : "", deaf ? " cannot hear" : "",
                 " node ", other.name(), " for ", duration.count());
    if (deaf) peer_network_.Block(other.rank(), node, duration);
    if (mute) peer_network_.Block(node, other.rank(), duration);
  }
  if (world_.random.Percent(50)) etcd_.CutOff(node, duration);
  MayEndLease();
}

void Cluster::MayEndLease() {
  if (!world_.random.Percent(30)) return;
  world_.Count("lease that ended early");
  etcd_.EndLease();
}

void Cluster::CutOffEtcd() {
  const Millis duration = SomeTime();
  if (world_.random.Percent(50)) {
    world_.Count("node cut off from etcd");
    return etcd_.CutOff(SomeNode().rank(), duration);
  }
  world_.Count("outage of etcd");
  for (const NodeHost& node : nodes_) etcd_.CutOff(node.rank(), duration);
}

void Cluster::Ask(const v1::Command& command) {
  NodeHost& node = SomeNode();
  const std::optional<SessionId> session = node.OpenSession();
  if (!session) return;
  node.Execute(*session, command);
  world_.After(world_.random.UpTo(1s), [&node, session] { node.CloseSession(*session); });
}

void Cluster::Transfer() {
  world_.Count("transfer");
  v1::Command command;
  command.mutable_transfer_leadership()->set_to(world_.random.Among(nodes_).name());
  Ask(command);
}

void Cluster::Remove() {
  v1::Command command;
  command.mutable_remove_node()->set_name(world_.random.Among(nodes_).name());
  Ask(command);
}

// What the design promises to survive: some in-sync node keeps its disk.
void Cluster::LoseADisk() {
  NodeHost& victim = SomeNode();
  const auto keeps_all = [&](const NodeHost& node) {
    return &node != &victim && !lost_disks_.contains(node.name()) &&
           etcd_.IsSurelyInSync(node.name());
  };
  if (std::ranges::none_of(nodes_, keeps_all)) return;
  lost_disks_.insert(victim.name());
  if (lost_disks_.size() > 1) world_.Count("two disks lost at once");
  const bool wipes = world_.random.Percent(40);
  world_.Count(wipes ? "wiped disk" : "older disk");
  world_.Trace("node ", victim.name(), " loses its disk");
  wipes ? victim.WipeDisk() : victim.RestoreBackup();
}

std::optional<LogPosition> Cluster::Committed() const {
  const bool serves = last_leader_ != nullptr && last_leader_->runtime() != nullptr &&
                      last_epoch_ == etcd_.roster().epoch();
  return serves ? std::optional(last_leader_->runtime()->commits().committed()) : std::nullopt;
}

void Cluster::RequireCommitsOnAllInSync() {
  const std::optional<LogPosition> committed = Committed();
  if (!committed) return;
  for (const std::string& name : etcd_.roster().in_sync()) {
    NodeHost& node = nodes_[std::stoi(name)];
    world_.Require(&node == last_leader_ || node.MostAckedIn(last_epoch_) >= *committed, "node ",
                   name, " is in sync, and lacks what is committed");
  }
}

// By induction, two logs that share a batch then share all before it.
void Cluster::RequireOnePredecessorPerBatch(NodeHost& node) {
  std::optional<BatchName> last;
  const auto check = [&](const storage::Boundary& batch, const storage::Item& /*item*/) {
    const BatchName name(batch.epoch, batch.position);
    const std::optional<BatchName> predecessor = std::exchange(last, name);
    if (predecessor && predecessor != name &&
        predecessors_.try_emplace(name, *predecessor).first->second != predecessor) {
      world_.Fail(absl::StrCat("the log of node ", node.name(), " has forked before ",
                               ToInteger(batch.position)));
    }
    return absl::OkStatus();
  };
  storage::WalkResult walk;
  // It may have no log just now.
  storage::WalkLog(node.disk(), {.directory = world_.scenario.broker.log.directory}, walk, check)
      .IgnoreError();
}

void Cluster::NoteWhoHasCaughtUp() {
  const std::optional<LogPosition> committed = Committed();
  if (!committed) return;
  for (const NodeHost& node : nodes_) {
    // The leader's own view of it may be of the disk that is gone.
    const bool has_all = &node == last_leader_ || (node.acked().epoch() == last_epoch_ &&
                                                   node.acked().end() >= ToInteger(*committed));
    if (has_all) lost_disks_.erase(node.name());
  }
}

std::string Cluster::FindDisorder() {
  for (const NodeHost& node : nodes_) {
    if (node.node() == nullptr) return "node " + node.name() + " stays down";
    const v1::GetClusterResponse status = node.node()->Status();
    const bool is_whole = std::ranges::all_of(status.nodes(), [](const v1::NodeInfo& each) {
      return each.in_sync() && each.connected();
    });
    if (status.epoch() != etcd_.roster().epoch() || !status.outage().empty() ||
        !status.successor().empty() || !is_whole ||
        std::cmp_less(status.nodes_size(), nodes_.size())) {
      return "the cluster does not settle: " + status.ShortDebugString();
    }
  }
  return "";
}

std::string Cluster::FindDifference() {
  std::map<LogPosition, std::string> items;
  const auto compare = [&](const storage::Boundary& batch, const storage::Item& item) {
    const std::string content = absl::StrCat(batch.epoch, " ", batch.index, " ", item.content);
    if (items.try_emplace(item.extent.position, content).first->second == content)
      return absl::OkStatus();
    return absl::DataLossError(absl::StrCat("it differs at ", ToInteger(item.extent.position)));
  };
  std::set<LogPosition> ends;
  for (NodeHost& node : nodes_) {
    storage::WalkResult walk;
    const absl::Status walked = storage::WalkLog(
        node.disk(), {.directory = world_.scenario.broker.log.directory}, walk, compare);
    if (!walked.ok() || !walk.damage.empty())
      return absl::StrCat("the log of node ", node.name(), " is damaged: ", walked.message());
    ends.insert(walk.end.position);
  }
  return ends.size() == 1 ? "" : "the logs end in different places";
}

}  // namespace escrow::sim
