#include "tests/sim/cluster/cluster_operator.h"

#include <algorithm>
#include <memory>
#include <vector>

namespace escrow::sim {
namespace {

// Long enough for any node to have carried a request out or dropped it.
constexpr Millis kOperatorPatience = 25s;

void IgnoreReply(const v1::Reply* /*reply*/) {}

}  // namespace

ClusterOperator::ClusterOperator(Deployment& deployment, DiskLosses& disk_losses)
    : world_(deployment.world), deployment_(deployment), disk_losses_(disk_losses) {
  Millis start = world_.random.UpTo(100ms);
  if (world_.scenario.begins_as_single_broker) {
    NodeHost& single = deployment_.SomeNode();
    single.is_single_broker = true;
    start = world_.random.UpTo(3s);
    world_.After(start, [&single] {
      single.is_single_broker = false;
      single.ShutDown();
    });
  }
  world_.After(start, [this] { Attend(); });
}

void ClusterOperator::Attend() {
  is_attending_ = !deployment_.etcd.is_believable();
  if (!is_attending_) return;
  if (deployment_.etcd.was_founded()) {
    Recover();
  } else if (!world_.scenario.begins_as_single_broker || DoAllNeedInit()) {
    // As the chart's job and a person might.
    Init(deployment_.SomeNode());
    if (world_.random.Percent(50)) Init(deployment_.SomeNode());
  }
  world_.After(50ms + world_.random.UpTo(deployment_.etcd.was_founded() ? 2s : 200ms),
               [this] { Attend(); });
}

bool ClusterOperator::DoAllNeedInit() const {
  return std::ranges::all_of(deployment_.nodes, [](const NodeHost& node) {
    return node.node() != nullptr && node.node()->Status().needs() == v1::GetClusterResponse::INIT;
  });
}

void ClusterOperator::Init(NodeHost& node) {
  v1::Command command;
  command.mutable_init_cluster();
  if (++unanswered_inits_ > 1) world_.Count("inits at the same time");
  node.Call(command, kOperatorPatience, [this](const v1::Reply* reply) {
    --unanswered_inits_;
    if (reply == nullptr || !reply->has_init_cluster()) return;
    if (!reply->init_cluster().changed()) return world_.Count("init that changed nothing");
    world_.Count(world_.scenario.begins_as_single_broker ? "founding on a single broker's data"
                                                         : "founding");
    world_.Require(!std::exchange(was_told_of_founding_, true), "the cluster was founded twice");
  });
}

// Only a node that has been a member can tell a lost roster from none.
void ClusterOperator::RepeatInit() {
  NodeHost& node = deployment_.SomeNode();
  const Etcd& etcd = deployment_.etcd;
  if (etcd.is_believable() || (etcd.was_founded() && node.KnownRoster() > 0)) Init(node);
}

void ClusterOperator::LoseEtcd() {
  Etcd& etcd = deployment_.etcd;
  if (!world_.stormy || is_attending_ || unanswered_inits_ > 0 || !disk_losses_.leaving.empty() ||
      !disk_losses_.IsAllMadeGood() || deployment_.Leader() == nullptr) {
    return;
  }
  // A node that has never joined has nothing to report, and the operator would have to name it.
  if (std::ranges::any_of(deployment_.nodes, [](NodeHost& node) { return !node.HasLog(); })) return;
  lost_with_etcd_.clear();
  std::vector<NodeHost*> in_sync;
  for (const std::string& name : etcd.roster().in_sync())
    in_sync.push_back(&deployment_.Named(name));
  if (world_.random.Percent(60) && IsRestoreWithinLimit()) {
    world_.Count("etcd restored");
    etcd.Restore();
  } else {
    world_.Count("etcd wiped");
    NodeHost& node = deployment_.SomeNode();
    if (world_.random.Percent(30) && disk_losses_.Wipe(node)) {
      // The cluster would refuse it, as a node that it was recovered without.
      node.DropBackup();
      lost_with_etcd_ = node.name();
    }
    etcd.Wipe();
  }
  // The nodes that know best are the last to report.
  if (world_.random.Percent(40)) {
    for (NodeHost* node : in_sync) {
      node->KeepDown();
      node->Crash();
      world_.After(2s + world_.random.UpTo(4s), [node] { node->LetStart(); });
    }
  }
  is_attending_ = true;
  if (world_.random.Percent(50)) RepeatInit();
  world_.After(world_.random.UpTo(4s), [this] { Attend(); });
}

// Too few nodes to serve may know no better than the snapshot.
bool ClusterOperator::IsRestoreWithinLimit() {
  const std::uint64_t restored = deployment_.etcd.snapshot().lineage().serial();
  const auto stale = std::ranges::count_if(
      deployment_.nodes, [&](NodeHost& node) { return node.KnownRoster() <= restored; });
  return restored > 0 && std::cmp_less(stale, world_.scenario.min_in_sync);
}

void ClusterOperator::Recover() {
  v1::Command command;
  command.mutable_init_cluster()->set_recover(true);
  for (NodeHost& node : deployment_.nodes) {
    // One that had just given up its log, to copy it anew, has to be named too.
    if (node.name() == lost_with_etcd_ || (!world_.stormy && !node.HasLog()))
      command.mutable_init_cluster()->add_without(node.name());
  }
  AskToRecover(command);
}

void ClusterOperator::AskToRecover(const v1::Command& command) {
  ++unanswered_inits_;
  deployment_.SomeNode().Call(command, kOperatorPatience, [this, command](const v1::Reply* reply) {
    --unanswered_inits_;
    if (reply == nullptr) return;
    // A node that had been removed before etcd was lost is not to be named.
    v1::Command corrected = command;
    corrected.mutable_init_cluster()->clear_without();
    for (const std::string& name : command.init_cluster().without()) {
      if (reply->error().message().find("has no node '" + name + "'") == std::string::npos)
        corrected.mutable_init_cluster()->add_without(name);
    }
    if (corrected.init_cluster().without_size() < command.init_cluster().without_size())
      return AskToRecover(corrected);
    if (!reply->init_cluster().changed()) return;
    world_.Count(lost_with_etcd_.empty() ? "recovery" : "recovery without a node");
  });
}

void ClusterOperator::Transfer() {
  if (!deployment_.etcd.was_founded()) return;
  world_.Count("transfer");
  v1::Command command;
  command.mutable_transfer_leadership()->set_to(world_.random.Among(deployment_.nodes).name());
  deployment_.SomeNode().Call(command, world_.random.UpTo(1s), IgnoreReply);
}

void ClusterOperator::Remove() {
  // The node may hold the only whole copy of something.
  if (!deployment_.etcd.is_believable() || world_.scenario.rots) return;
  NodeHost& node = deployment_.SomeNode();
  // Without --force, the cluster itself has to refuse to give up a stopped node that it needs.
  if (!disk_losses_.CanDoWithout(node)) return StopAndRemove(node, /*force=*/false);
  StopAndRemove(node, world_.random.Percent(70));
}

void ClusterOperator::RemoveARunningNode() {
  const NodeHost* leader = deployment_.Leader();
  if (leader == nullptr || world_.scenario.rots) return;
  NodeHost& node = deployment_.SomeOtherThan(*leader);
  if (disk_losses_.CanDoWithout(node)) AskToRemove(node, /*force=*/false, [] {});
}

// The node comes back in the end, or an empty one of its name.
void ClusterOperator::StopAndRemove(NodeHost& node, bool force) {
  node.KeepDown();
  node.Crash();
  disk_losses_.leaving.insert(node.name());
  world_.After(world_.random.UpTo(3s), [this, &node, force] {
    disk_losses_.leaving.erase(disk_losses_.leaving.find(node.name()));
    if (!world_.stormy) return node.LetStart();
    AskToRemove(node, force && disk_losses_.CanDoWithout(node), [this, &node] {
      if (world_.stormy && world_.random.Percent(30)) disk_losses_.Wipe(node);
      world_.After(world_.random.UpTo(2s), [&node] { node.LetStart(); });
    });
  });
}

void ClusterOperator::AskToRemove(NodeHost& node, bool force, World::Event then) {
  v1::Command command;
  command.mutable_remove_node()->set_name(node.name());
  command.mutable_remove_node()->set_force(force);
  deployment_.etcd.may_be_forced |= force;
  disk_losses_.leaving.insert(node.name());
  const auto done = [this, &node, force, then = std::make_shared<World::Event>(std::move(then))](
                        const v1::Reply* reply) {
    disk_losses_.leaving.erase(disk_losses_.leaving.find(node.name()));
    if (force && reply != nullptr && !reply->has_error()) world_.Count("forced removal");
    (*then)();
  };
  deployment_.SomeOtherThan(node).Call(command, kOperatorPatience, done);
}

}  // namespace escrow::sim
