#include "broker/cluster/node.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "broker/core/access/authorizing.h"
#include "common/status_macros.h"
#include "storage/segment.h"

namespace escrow::cluster {
namespace {

constexpr core::Millis kTick(25);
// Of a longer time between two steps, the node itself was away.
constexpr core::Millis kLongestTick(250);

}  // namespace

absl::StatusOr<std::unique_ptr<Node>> Node::Open(runtime::Surroundings surroundings,
                                                 Registry& registry, Links& links,
                                                 const Options& options, core::Moment now) {
  ESCROW_ASSIGN_OR_RETURN(Identity identity, Identity::Load(surroundings.files, options));
  ESCROW_ASSIGN_OR_RETURN(runtime::RecoveredLog opened,
                          runtime::OpenLog(surroundings.files, surroundings.index_store,
                                           options.runtime.log, now.wall_ms));
  std::unique_ptr<Node> node(
      new Node(surroundings, registry, links, options, std::move(identity), std::move(opened.log)));
  node->premises_.now = now;
  node->premises_.awake = now.steady;
  return node;
}

Node::Node(runtime::Surroundings surroundings, Registry& registry, Links& links,
           const Options& options, Identity identity, std::shared_ptr<storage::CommitLog> log)
    : outlet_(surroundings.outlet),
      premises_{.options = options,
                .files = surroundings.files,
                .index_store = surroundings.index_store,
                .links = links,
                .jobs = Jobs(surroundings.executor),
                .identity = std::move(identity),
                .replica = Replica(std::move(log), surroundings.index_store)},
      electing_(premises_, registry, surroundings.executor) {}

void Node::OnNote(LinkId link, peers::Note& note) {
  if (note.has_greeting()) return OnGreeting(link, note.greeting());
  if (link == follower_.link()) return follower_.OnNote(note);
  if (Feed* feed = leader_ ? leader_->FindFeed(link) : nullptr) feed->OnNote(note);
}

void Node::OnLinkClosed(LinkId link, const std::string& reason) {
  if (link == follower_.link()) return follower_.HangUp(reason);
  if (Feed* feed = leader_ ? leader_->FindFeed(link) : nullptr) feed->HangUp(reason);
}

void Node::OnGreeting(LinkId link, const peers::Greeting& greeting) {
  std::string objection = FindObjection(greeting);
  if (objection.empty()) {
    premises_.failure.Update(premises_.identity.Promise(greeting.epoch()));
    if (leader_) leader_->Retire(greeting.from() + " leads a later epoch");
    if (premises_.failure.ok()) return follower_.Follow(link, greeting);
    objection = "it cannot write its promise";
  }
  peers::Note note;
  note.set_refusal(std::move(objection));
  premises_.links.Send(link, std::move(note));
  premises_.links.Close(link);
}

std::string Node::FindObjection(const peers::Greeting& greeting) const {
  const Identity& identity = premises_.identity;
  // With an older disk, its own promise may be older than one that it has made.
  if (!electing_.is_member()) return "it has not yet heard the epoch from etcd";
  if (greeting.cluster_id() != identity.cluster_id()) return "it is of another cluster";
  if (greeting.to() != premises_.options.name) return "it is node " + premises_.options.name;
  if (greeting.format() > storage::kFormatVersion)
    return absl::StrCat("it cannot read format ", greeting.format());
  if (greeting.epoch() < identity.promised())
    return absl::StrCat("it has promised epoch ", identity.promised());
  if (!premises_.failure.ok() || (draining_ && premises_.router.is_idle())) return "it is stopping";
  return "";
}

void Node::SetTime(core::Moment now) {
  premises_.awake += std::clamp(now.steady - premises_.now.steady, core::Millis(0), kLongestTick);
  premises_.now = now;
  if (leader_ && leader_->runtime() != nullptr) leader_->runtime()->SetTime(now);
}

void Node::Step() {
  ChangeRole();
  const auto pump = [&] {
    return premises_.router.Step(premises_.awake, [&] { return Outage(); });
  };
  pump();
  if (leader_) leader_->Step();
  follower_.Step();
  // A write that has begun, or a route that has come, makes room.
  has_more_ = pump();
  follower_.Flush();
  ChangeRole();
  electing_.Step(
      {.leader = ActiveLeader(), .follows = follower_.has_leader(), .draining = draining_});
}

void Node::ChangeRole() {
  const std::uint64_t promised = premises_.identity.promised();
  const bool has_failed = !premises_.failure.ok();
  if (follower_.has_leader() && follower_.epoch() < promised)
    follower_.HangUp(absl::StrCat("it has promised epoch ", promised));
  if (has_failed || (draining_ && premises_.router.is_idle())) follower_.HangUp("it is stopping");

  if (Leader* leader = ActiveLeader()) {
    if (has_failed) leader->Retire(std::string(premises_.failure.message()));
    if (leader->epoch() < promised)
      leader->Retire(electing_.sight().roster.leader() + " has a later epoch");
    leader->OnSight(electing_.sight());
  }
  if (leader_ && leader_->is_retired()) {
    if (!std::exchange(has_noted_retirement_, true)) electing_.OnRetired(*leader_);
    if (premises_.jobs.is_quiet()) leader_.reset();
  }
  if (!leader_ && !draining_ && !has_failed && electing_.HasWon() && premises_.jobs.is_quiet()) {
    leader_ = std::make_unique<Leader>(premises_, electing_.sight());
    has_noted_retirement_ = false;
  }
}

core::Deadline Node::NextDeadline() const {
  if (has_more_) return premises_.now.steady;
  return std::min(premises_.now.steady + kTick,
                  runtime() != nullptr ? runtime()->NextDeadline() : core::kNever);
}

core::Deadline Node::NextCheckDue() {
  return runtime() != nullptr ? leader_->runtime()->NextCheckDue() : core::kNever;
}

void Node::StartDueChecks() {
  if (runtime() != nullptr) leader_->runtime()->StartDueChecks();
}

void Node::OpenSession(SessionId session, std::string address, core::Principal principal) {
  premises_.router.Open(session, outlet_, std::move(address), std::move(principal));
}

void Node::ChangePrincipal(SessionId session, core::Principal principal) {
  premises_.router.ChangePrincipal(session, std::move(principal));
}

void Node::Execute(SessionId session, v1::Command& command) {
  if (!command.has_get_cluster() && !command.has_transfer_leadership() &&
      !command.has_remove_node()) {
    return premises_.router.Execute(session, command);
  }
  v1::Reply reply;
  reply.set_request_id(command.request_id());
  if (core::Refusal denial =
          core::AuthorizeAtNode(premises_.router.PrincipalOf(session), command)) {
    *reply.mutable_error() = *std::move(denial);
  } else if (command.has_get_cluster()) {
    *reply.mutable_get_cluster() = Status();
  } else {
    return electing_.Request(session, command);
  }
  premises_.router.Answer(session, std::move(reply));
}

void Node::Drain() {
  draining_ = true;
  premises_.router.EndAllInput();
  if (leader_) leader_->HandOver();
}

bool Node::IsSettled() const {
  return draining_ && !leader_ && !follower_.has_leader() && premises_.jobs.is_quiet() &&
         electing_.is_settled();
}

std::string Node::Outage() const {
  if (const Leader* leader = ActiveLeader()) return leader->Outage();
  if (follower_.report()) return follower_.report()->outage();
  if (!electing_.error().ok()) {
    return absl::StrCat("node ", premises_.options.name,
                        " reaches neither a leader nor etcd: ", electing_.error().message());
  }
  if (electing_.sight().lease_held) {
    return absl::StrCat("node ", premises_.options.name, " has no link from the leader, ",
                        electing_.sight().roster.leader(),
                        premises_.last_outage.empty() ? "" : "; before that, ",
                        premises_.last_outage);
  }
  return absl::StrCat("the cluster has no leader; it takes ", premises_.options.min_in_sync,
                      " in-sync replicas (--min-in-sync), and these were: ",
                      absl::StrJoin(electing_.sight().roster.in_sync(), ", "));
}

v1::GetClusterResponse Node::Status() const {
  v1::GetClusterResponse status;
  if (const Leader* leader = ActiveLeader()) {
    status = leader->Report();
  } else if (follower_.report()) {
    status = *follower_.report();
  } else {
    status = Describe(electing_.sight().roster);
    status.set_min_in_sync(static_cast<std::uint32_t>(premises_.options.min_in_sync));
    status.set_outage(Outage());
  }
  status.set_node(premises_.options.name);
  status.set_etcd_error(std::string(electing_.error().message()));
  return status;
}

}  // namespace escrow::cluster
