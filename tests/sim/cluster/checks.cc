#include "tests/sim/cluster/checks.h"

#include <algorithm>

#include "storage/offline/log_walk.h"

namespace escrow::sim {

void Checks::OnServed(NodeHost& leader, bool is_first) {
  if (is_first) OnLead(leader);
  RequireCommitsOnAllInSync();
}

void Checks::OnSent(NodeHost& node, const PeerMessage& message, std::uint64_t epoch) {
  if (message.has_ack() && epoch == last_epoch_ && Committed() &&
      LogPosition{message.ack().durable()} > last_leader_->runtime()->commits().durable()) {
    world_.Count("follower ahead of its leader's disk");
    outrun_at_[last_leader_->rank()] = {epoch, last_leader_->runtime()->commits().durable()};
  }
  if (const auto outrun = outrun_at_.find(node.rank());
      outrun != outrun_at_.end() && message.has_position()) {
    const cluster::peers::Mark& last = message.position().last();
    if (outrun->second == BatchName(last.epoch(), LogPosition{last.end()}))
      world_.Count("batch that a follower synced and its leader lost");
    outrun_at_.erase(outrun);
  }
  if (message.has_position()) RequireIntactOnlyOnceCaughtUp(node, message.position(), epoch);
  if (message.has_noted()) {
    world_.RequireRule(node.KnownRoster() >= message.noted(), "node ", node.rank(),
                       " has noted a roster that is not on its disk");
  }
  // A probe is of no epoch.
  if (epoch == 0 || !(message.has_greeting() || message.has_position() || message.has_ack()))
    return;
  std::uint64_t& highest = highest_epochs_[{deployment_.etcd.losses(), node.rank()}];
  world_.RequireRule(epoch >= highest, "rule 2: node ", node.rank(), " has gone back from epoch ",
                     highest, " to ", epoch);
  highest = std::max(highest, epoch);
}

void Checks::RequireIntactOnlyOnceCaughtUp(const NodeHost& node,
                                           const cluster::peers::Position& position,
                                           std::uint64_t epoch) {
  LogPosition& to_copy = to_copy_[{node.rank(), node.disks_replaced()}];
  if (!position.has_last() && epoch == last_epoch_) to_copy = Committed().value_or(to_copy);
  world_.RequireRule(!position.intact() || LogPosition{position.last().end()} >= to_copy,
                     "rule 5: node ", node.rank(), " passes a part of the log for all of it");
}

void Checks::OnLead(NodeHost& leader) {
  if (leader.node() == nullptr) {
    last_leader_ = &leader;
    return;
  }
  const std::uint64_t epoch = leader.node()->Status().epoch();
  world_.Trace("node ", leader.name(), " serves in epoch ", epoch);
  // It was deposed while it recovered.
  if (epoch < last_epoch_) return;
  world_.RequireRule(std::exchange(last_epoch_, epoch) != epoch, "rule 1: epoch ", epoch,
                     " has had two leaders");
  if (last_leader_ != nullptr && last_leader_ != &leader) {
    world_.Count(last_leader_->runtime() != nullptr ? "failover behind the old leader's back"
                                                    : "failover");
    world_.NoteJump(leader.wall_offset() - last_leader_->wall_offset());
  }
  last_leader_ = &leader;
  if (deployment_.etcd.is_believable()) served_after_losses_ = deployment_.etcd.losses();
  model_.OnStart();
}

std::optional<LogPosition> Checks::Committed() const {
  const bool serves = has_served_on_this_etcd() && last_leader_->runtime() != nullptr &&
                      last_epoch_ == deployment_.etcd.roster().epoch();
  return serves ? std::optional(last_leader_->runtime()->commits().committed()) : std::nullopt;
}

void Checks::RequireCommitsOnAllInSync() {
  const std::optional<LogPosition> committed = Committed();
  if (!committed) return;
  for (const std::string& name : deployment_.etcd.roster().in_sync()) {
    NodeHost& node = deployment_.Named(name);
    world_.RequireRule(&node == last_leader_ || node.MostAckedIn(last_epoch_) >= *committed,
                       "rule 3: node ", name, " is in sync, and lacks what is committed");
  }
}

void Checks::RequireNoForks() {
  if (world_.ignores_rules()) return;
  for (NodeHost& node : deployment_.nodes) RequireOnePredecessorPerBatch(node);
}

// By induction, two logs that share a batch then share all before it.
void Checks::RequireOnePredecessorPerBatch(NodeHost& node) {
  storage::WalkResult walk;
  std::size_t damage = 0;
  std::optional<BatchName> last;
  const auto check = [&](const storage::Boundary& batch, const storage::Item& /*item*/) {
    // Damage may hide a batch, or its epoch.
    if (std::exchange(damage, walk.damage.size()) != walk.damage.size()) last.reset();
    if (damage > 0 && walk.damage.back().batch.position == batch.position) return absl::OkStatus();
    const BatchName name(batch.epoch, batch.position);
    const std::optional<BatchName> predecessor = std::exchange(last, name);
    if (predecessor && predecessor != name &&
        predecessors_.try_emplace(name, *predecessor).first->second != predecessor) {
      world_.Fail(absl::StrCat("rule 7: the log of node ", node.name(), " has forked before ",
                               ToInteger(batch.position)));
    }
    return absl::OkStatus();
  };
  // It may have no log just now.
  storage::WalkLog(node.disk(), {.directory = world_.scenario.broker.log.directory}, walk, check)
      .IgnoreError();
}

bool Checks::HasAllThatIsCommitted(const NodeHost& node) const {
  const std::optional<LogPosition> committed = Committed();
  // The leader's own view of it may be of a disk that is gone.
  return committed && (&node == last_leader_ || (node.acked().epoch() == last_epoch_ &&
                                                 node.acked().end() >= ToInteger(*committed)));
}

std::string Checks::FindDisorder() {
  if (!deployment_.etcd.is_believable()) {
    const cluster::Node* node = deployment_.nodes.front().node();
    return "the cluster is not founded or recovered: " +
           (node != nullptr ? node->Status().outage() : "");
  }
  for (const NodeHost& node : deployment_.nodes) {
    if (node.node() == nullptr) return "node " + node.name() + " stays down";
    const v1::GetClusterResponse status = node.node()->Status();
    const bool is_whole = std::ranges::all_of(status.nodes(), [](const v1::NodeInfo& each) {
      return each.in_sync() && each.connected();
    });
    if (status.epoch() != deployment_.etcd.roster().epoch() || !status.outage().empty() ||
        !status.successor().empty() || !is_whole ||
        std::cmp_less(status.nodes_size(), deployment_.nodes.size())) {
      return "the cluster does not settle: " + status.ShortDebugString();
    }
  }
  return "";
}

std::string Checks::FindDifference() {
  if (world_.ignores_rules()) return "";
  std::map<LogPosition, std::string> items;
  const auto compare = [&](const storage::Boundary& batch, const storage::Item& item) {
    const std::string content = absl::StrCat(batch.epoch, " ", batch.index, " ", item.content);
    if (items.try_emplace(item.extent.position, content).first->second == content)
      return absl::OkStatus();
    return absl::DataLossError(absl::StrCat("it differs at ", ToInteger(item.extent.position)));
  };
  std::set<LogPosition> ends;
  for (NodeHost& node : deployment_.nodes) {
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
