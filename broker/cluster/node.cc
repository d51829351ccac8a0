#include "broker/cluster/node.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "broker/cluster/candidacy/log_comparison.h"
#include "broker/cluster/founding/lineage.h"
#include "broker/cluster/scrub/open_log.h"
#include "broker/core/commands.h"
#include "common/status_macros.h"
#include "common/utf8.h"
#include "storage/log/segment.h"

namespace escrow::cluster {
namespace {

constexpr core::Millis kTick(25);
// Of a longer time between two steps, the node itself was away.
constexpr core::Millis kLongestTick(250);

}  // namespace

absl::StatusOr<std::unique_ptr<Node>> Node::Open(runtime::Environment environment,
                                                 Registry& registry, Links& links,
                                                 const Options& options, core::Moment now) {
  ESCROW_ASSIGN_OR_RETURN(Identity identity, Identity::Load(environment.files, options));
  ESCROW_ASSIGN_OR_RETURN(auto log, OpenNodeLog(environment.files, environment.index_store,
                                                options.runtime.log, identity, now.wall_ms));
  std::unique_ptr<Node> node(
      new Node(environment, registry, links, options, std::move(identity), std::move(log)));
  node->context_.now = now;
  node->context_.awake = now.steady;
  return node;
}

Node::Node(runtime::Environment environment, Registry& registry, Links& links,
           const Options& options, Identity identity, std::shared_ptr<storage::CommitLog> log)
    : sink_(environment.sink),
      context_{.options = options,
               .files = environment.files,
               .index_store = environment.index_store,
               .links = links,
               .jobs = Jobs(environment.executor),
               .identity = std::move(identity),
               .replica = Replica(std::move(log), environment.index_store)},
      election_(context_, registry, environment.executor) {}

void Node::OnMessage(LinkId link, peers::PeerMessage& message) {
  if (message.greeting().probe()) return OnProbe(link, message.greeting());
  if (message.has_greeting()) return OnGreeting(link, message.greeting());
  election_.pre_vote().OnAnswer(link, &message);
  if (message.has_contradiction()) return OnContradiction(link, message.contradiction());
  if (link == follower_.link() && message.has_digest()) return OnDigest(message.digest());
  FollowerReplicator* replicator = leader_ ? leader_->FindReplicator(link) : nullptr;
  if (replicator == nullptr && link != follower_.link()) return;
  scrubber_.OnMessage(link, message);
  replicator != nullptr ? replicator->OnMessage(message) : follower_.OnMessage(message);
}

void Node::OnLinkClosed(LinkId link, const std::string& reason) {
  election_.pre_vote().OnAnswer(link, nullptr);
  if (link == follower_.link()) {
    election_.OnLeaderHungUp(follower_.epoch());
    return follower_.Disconnect(reason);
  }
  if (FollowerReplicator* replicator = leader_ ? leader_->FindReplicator(link) : nullptr)
    replicator->Disconnect(reason);
}

void Node::OnGreeting(LinkId link, const peers::Greeting& greeting) {
  std::string refusal = FindRefusal(greeting);
  if (greeting.has_lineage() && greeting.cluster_id() == context_.identity.cluster_id() &&
      !MayFollow(context_.identity.lineage(), greeting.lineage())) {
    peers::PeerMessage message;
    *message.mutable_contradiction() = context_.identity.lineage();
    context_.links.Send(link, std::move(message));
    refusal = "it knows a roster that the leader's does not follow from";
  }
  if (refusal.empty()) {
    const absl::Status promised = context_.identity.Promise(greeting.epoch());
    if (!absl::IsResourceExhausted(promised)) context_.failure.Update(promised);
    if (leader_) leader_->StepDown(greeting.from() + " leads a later epoch");
    if (promised.ok()) return follower_.Follow(link, greeting);
    refusal = absl::StrCat("it cannot write its promise: ", promised.message());
  }
  peers::PeerMessage message;
  message.set_refusal(std::move(refusal));
  context_.links.Send(link, std::move(message));
  context_.links.Close(link);
}

void Node::OnProbe(LinkId link, const peers::Greeting& greeting) {
  if (FindRefusal(greeting).empty() && context_.identity.is_saved()) {
    peers::PeerMessage message;
    *message.mutable_position() = context_.PositionIn(greeting.log_id());
    context_.links.Send(link, std::move(message));
  }
  context_.links.Close(link);
}

void Node::OnDigest(const peers::Digest& roster) {
  if (!MayFollow(context_.identity.lineage(), roster.lineage())) {
    election_.membership().OnContradicted(roster.lineage());
    return follower_.Disconnect("its leader's roster and etcd's do not follow from each other");
  }
  follower_.Note(roster);
}

void Node::OnContradiction(LinkId link, const peers::Lineage& lineage) {
  if (!leader_ || leader_->FindReplicator(link) == nullptr) return;
  election_.membership().OnContradicted(lineage);
  // One that serves has the word of its in-sync followers, and this node is none of them.
  if (leader_->runtime() == nullptr) leader_->StepDown("another node knows a later roster");
}

std::string Node::FindRefusal(const peers::Greeting& greeting) const {
  const Identity& identity = context_.identity;
  // With an older disk, its own promise may be older than one that it has made.
  if (!election_.is_member()) return "it has not yet heard the epoch from etcd";
  if (greeting.cluster_id() != identity.cluster_id()) return "it is of another cluster";
  if (greeting.to() != context_.options.name) return "it is node " + context_.options.name;
  if (greeting.format() > storage::kFormatVersion)
    return absl::StrCat("it cannot read format ", greeting.format());
  if (!greeting.probe() && greeting.epoch() < identity.promised())
    return absl::StrCat("it has promised epoch ", identity.promised());
  if (!context_.failure.ok() || (draining_ && context_.router.is_idle())) return "it is stopping";
  return "";
}

void Node::SetTime(core::Moment now) {
  context_.awake += std::clamp(now.steady - context_.now.steady, core::Millis(0), kLongestTick);
  context_.now = now;
  if (leader_ && leader_->runtime() != nullptr) leader_->runtime()->SetTime(now);
}

void Node::Step() {
  ChangeRole();
  const auto pump = [&] { return context_.router.Step(context_.awake, [&] { return Outage(); }); };
  pump();
  if (leader_) leader_->Step();
  follower_.Step();
  // A write that has begun, or a route that has come, makes room.
  has_more_ = pump();
  follower_.Flush();
  ChangeRole();
  // After the roles, which may be waiting for its last job to end.
  Scrub();
  // A leader and a follower measure for themselves.
  if (!leader_ && !follower_.has_leader()) context_.MeasureDisk();
  const bool is_fit = context_.is_ready || context_.awake >= context_.unfit_until;
  election_.Step({.leader = ActiveLeader(),
                  .follows = follower_.has_leader(),
                  .draining = draining_,
                  .can_lead = context_.identity.is_saved() && context_.room() > 0 && is_fit});
}

void Node::Scrub() {
  if (!scrubber_.IsDue()) return;
  if (const Leader* leader = ActiveLeader()) {
    scrubber_.Step(leader->copies());
  } else if (const std::optional<Copies> copies = follower_.copies()) {
    const Scrubber::Remedy remedy = scrubber_.Step(*copies);
    if (remedy.give_up_before) follower_.GiveUpBefore(*remedy.give_up_before);
    if (remedy.copy_anew) follower_.CopyAnew();
  }
}

void Node::ChangeRole() {
  const std::uint64_t promised = context_.identity.promised();
  const bool has_failed = !context_.failure.ok();
  if (follower_.has_leader() && follower_.epoch() < promised)
    follower_.Disconnect(absl::StrCat("it has promised epoch ", promised));
  if (has_failed || (draining_ && context_.router.is_idle()))
    follower_.Disconnect("it is stopping");

  const Membership& membership = election_.membership();
  if (membership.is_halted()) follower_.Disconnect("it has halted for the cluster's recovery");

  if (Leader* leader = ActiveLeader()) {
    // One that serves goes on, as it would without etcd.
    if (membership.is_halted() || (membership.lacks_roster() && leader->runtime() == nullptr))
      leader->StepDown("the cluster needs a recovery");
    if (has_failed) leader->StepDown(std::string(context_.failure.message()));
    if (leader->epoch() < promised)
      leader->StepDown(election_.snapshot().roster.leader() + " has a later epoch");
    leader->OnSnapshot(election_.snapshot());
  }
  if (leader_ && leader_->has_stepped_down()) RetireLeader();
  if (!leader_ && !draining_ && !has_failed && election_.HasWon() && context_.identity.is_saved() &&
      context_.jobs.is_quiet()) {
    leader_ = std::make_unique<Leader>(context_, election_.snapshot(), election_.presumed_dead());
    has_reported_step_down_ = false;
  }
}

void Node::RetireLeader() {
  if (!std::exchange(has_reported_step_down_, true)) election_.OnSteppedDown(*leader_);
  if (!context_.jobs.is_quiet()) return;
  // Its state may hold what was never committed, so the follower builds another.
  auto machine = leader_->machine();
  leader_.reset();
  if (machine) context_.jobs.Free(std::move(machine));
  // What it has found lost, the next leader may have, or not need.
  context_.replica.log()->damage_reports().Clear();
  // Its runtime has had the ballast.
  context_.space = runtime::FreeSpace(context_.files, context_.options.runtime);
  context_.MeasureDisk();
}

core::Deadline Node::NextDeadline() const {
  if (has_more_) return context_.now.steady;
  return std::min(context_.now.steady + kTick,
                  runtime() != nullptr ? runtime()->NextDeadline() : core::kNever);
}

core::Deadline Node::NextCheckDue() {
  return runtime() != nullptr ? leader_->runtime()->NextCheckDue() : core::kNever;
}

void Node::StartDueChecks() {
  if (runtime() != nullptr) leader_->runtime()->StartDueChecks();
}

void Node::OpenSession(SessionId session, std::string address, core::Principal principal) {
  context_.router.Open(session, sink_, std::move(address), std::move(principal));
}

void Node::ChangePrincipal(SessionId session, core::Principal principal) {
  context_.router.ChangePrincipal(session, std::move(principal));
}

void Node::Execute(SessionId session, v1::Command& command) {
  if (command.get_status().with_findings()) {
    *command.mutable_get_status()->mutable_cluster() = Status();
  }
  if (!core::IsServedByNode(command)) {
    return context_.router.Execute(session, command);
  }
  v1::Reply reply;
  reply.set_request_id(command.request_id());
  if (core::Refusal denial = core::AuthorizeAtNode(context_.router.PrincipalOf(session), command)) {
    *reply.mutable_error() = *std::move(denial);
  } else if (command.has_get_cluster()) {
    *reply.mutable_get_cluster() = Status();
  } else {
    return election_.membership().Request(session, command);
  }
  context_.router.Answer(session, std::move(reply));
}

void Node::Drain() {
  draining_ = true;
  context_.router.EndAllInput();
  if (leader_) leader_->HandOver();
}

absl::Status Node::Close() {
  context_.NoteLogFailure(context_.replica.log()->Seal());
  return context_.log_failure;
}

bool Node::IsSettled() const {
  return draining_ && !leader_ && !follower_.has_leader() && context_.jobs.is_quiet() &&
         election_.is_settled();
}

std::string Node::Outage() const {
  if (const Leader* leader = ActiveLeader()) return leader->Outage();
  if (follower_.report()) return follower_.report()->outage();
  if (!election_.error().ok()) {
    return absl::StrCat("node ", context_.options.name,
                        " reaches neither a leader nor etcd: ", election_.error().message());
  }
  if (election_.membership().lacks_roster()) return election_.membership().Explain();
  if (election_.snapshot().lease_held) {
    return absl::StrCat("node ", context_.options.name, " has no link from the leader, ",
                        election_.snapshot().roster.leader(),
                        context_.last_outage.empty() ? "" : "; before that, ",
                        context_.last_outage);
  }
  if (context_.identity.has_lost_end()) return ExplainLostEnd(context_.options.name);
  const peers::Roster& roster = election_.snapshot().roster;
  return absl::StrCat(
      "the cluster has no leader; it takes ", context_.options.min_in_sync,
      " in-sync replicas (--min-in-sync), and these were: ", absl::StrJoin(roster.in_sync(), ", "),
      roster.successor().empty() ? "" : "; it waits for node ", roster.successor());
}

v1::GetClusterResponse Node::Status() const {
  // What etcd says may be anything, and this may go on to the leader.
  constexpr std::size_t kLongestError = 4096;
  v1::GetClusterResponse status;
  if (const Leader* leader = ActiveLeader()) {
    status = leader->Report();
  } else if (follower_.report()) {
    status = *follower_.report();
  } else {
    status = Describe(election_.snapshot().roster);
    status.set_min_in_sync(static_cast<std::uint32_t>(context_.options.min_in_sync));
    status.set_outage(TruncateUtf8(Outage(), kLongestError));
  }
  context_.AddHealthTo(status);
  status.set_node(context_.options.name);
  status.set_etcd_error(TruncateUtf8(std::string(election_.error().message()), kLongestError));
  election_.membership().Describe(status);
  return status;
}

}  // namespace escrow::cluster
