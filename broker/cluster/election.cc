#include "broker/cluster/election.h"

#include <glog/logging.h>

#include "broker/core/base/proto_text.h"
#include "common/status_macros.h"
#include "storage/log/segment.h"

namespace escrow::cluster {
namespace {

using core::Millis;
using Lease = Registry::EtcdRequest::Lease;

constexpr Millis kPollPeriod(300);
constexpr Millis kPollPeriodWithoutLeader(50);
constexpr Millis kPauseAfterError(200);
// Head starts at a vacant lease: for the successor, for the nodes that need not compare logs, and
// for a leader that has only lost its lease to an outage of etcd.
constexpr Millis kWaitForSuccessor(1500);
constexpr Millis kWaitForTrusted = std::chrono::seconds(1);
constexpr Millis kWaitForLiveLeader = std::chrono::seconds(3);
constexpr Millis kPauseAfterLeading = std::chrono::seconds(2);
constexpr std::size_t kMaxAdminRequests = 16;
constexpr const char* kRosterLost =
    "etcd has no record of this node's cluster. Check --etcd and --cluster; if etcd has lost its "
    "data, start the node that led last with --refound";

}  // namespace

Election::Election(NodeContext& context, Registry& registry, runtime::Executor& executor)
    : context_(context),
      registry_(registry),
      executor_(executor),
      random_(context.options.runtime.log.seed + 1) {
  self_.set_name(context.options.name);
  self_.set_address(context.options.address);
  self_.set_incarnation(random_());
}

void Election::Step(NodeState node) {
  if (is_busy_) return;
  const core::Deadline now = context_.now.steady;
  Millis period = node.leader != nullptr || node.follows ? kPollPeriod : kPollPeriodWithoutLeader;
  if (!error_.ok()) period = kPauseAfterError;
  const bool is_due = now >= polled_at_ + period;
  if (!error_.ok() && !is_due) return;
  // After an error it polls first, since what it knows may be stale.
  EtcdRequest request = has_snapshot_ && error_.ok() ? Plan(node) : EtcdRequest{};
  const bool keeps_lease = node.leader != nullptr || (HasWon() && !node.draining);
  if (request.lease == Lease::kGiveUp && keeps_lease) request.lease = Lease::kKeep;
  const bool gives_up = may_hold_lease_ && request.lease == Lease::kGiveUp;
  const bool polls = is_due && (!node.draining || keeps_lease);
  const bool polls_for_admin = !admin_requests_.empty() &&
                               !IsSnapshotFreshFor(admin_requests_.front()) &&
                               context_.failure.ok();
  if (request.proposal || gives_up || polls || polls_for_admin) Start(std::move(request));
}

void Election::Start(EtcdRequest request) {
  request.if_revision = snapshot_.revision;
  may_hold_lease_ = request.lease != Lease::kGiveUp;
  polled_at_ = context_.now.steady;
  for (AdminRequest& admin : admin_requests_) admin.has_etcd_request = true;
  promised_before_request_ = context_.identity.promised();
  is_busy_ = true;
  auto result = std::make_shared<absl::StatusOr<Registry::RosterSnapshot>>();
  executor_.Submit({.lane = runtime::Lane::kRegistry,
                    .work = [result, &registry = registry_,
                             request = std::move(request)] { *result = registry.Run(request); },
                    .then = [this, result] { OnDone(std::move(*result)); }});
}

Registry::EtcdRequest Election::Plan(NodeState node) {
  if (!context_.failure.ok()) return {};
  if (snapshot_.revision == 0) return {.proposal = Found()};
  if (!is_member_) return {.proposal = Enroll()};
  if (successor_hint_ && successor_hint_->first == snapshot_.roster.epoch()) {
    peers::Roster roster = snapshot_.roster;
    roster.set_successor(std::exchange(successor_hint_, std::nullopt)->second);
    return {.proposal = std::move(roster)};
  }
  if (node.leader != nullptr && !snapshot_.lease_held) return {Lease::kTake, snapshot_.roster};
  if (std::optional<peers::Roster> granted = Grant(node)) return {.proposal = std::move(granted)};
  if (node.leader != nullptr) return {.proposal = node.leader->Propose()};
  return ShouldBid(node) ? EtcdRequest{Lease::kTake, Bid()} : EtcdRequest{};
}

peers::Roster Election::Bid() {
  peers::Roster roster = snapshot_.roster;
  bid_ = roster.epoch() + 1;
  roster.set_epoch(bid_);
  roster.set_leader(self_.name());
  roster.set_format(storage::kFormatVersion);
  roster.clear_successor();
  return roster;
}

std::optional<peers::Roster> Election::Found() {
  Identity& identity = context_.identity;
  const bool was_member = identity.cluster_id() != 0 && !identity.is_founding();
  if (was_member && !context_.options.refound) {
    LOG_EVERY_T(ERROR, 10) << kRosterLost;
    return std::nullopt;
  }
  const storage::CommitLog& log = *context_.replica.log();
  if (!identity.is_founding())
    context_.failure.Update(identity.Found(random_() | 1, log.tail().epoch));
  if (!context_.failure.ok()) return std::nullopt;
  peers::Roster roster;
  roster.set_cluster_id(identity.cluster_id());
  roster.set_log_id(log.id());
  roster.set_format(storage::kFormatVersion);
  roster.set_epoch(identity.promised());
  roster.add_in_sync(self_.name());
  PutMember(roster, self_);
  return roster;
}

std::optional<peers::Roster> Election::Enroll() {
  peers::Roster roster = snapshot_.roster;
  PutMember(roster, self_);
  if (roster.members_size() <= kMaxMembers) return roster;
  context_.failure.Update(absl::FailedPreconditionError(
      absl::StrCat("the cluster is at its limit of ", kMaxMembers,
                   " nodes; take old ones off with `escrowctl cluster remove`")));
  return std::nullopt;
}

std::optional<peers::Roster> Election::Grant(NodeState node) {
  const ClusterState now = {
      // A leader outlives its lease while it cannot reach etcd.
      .has_leader = snapshot_.lease_held || node.leader != nullptr || node.follows,
      // The lease alone may be a candidate's, who has yet to find out whose disk is current. Until
      // there is a route, the last report may be of the leader before.
      .serves = snapshot_.lease_held && context_.trusted && context_.router.has_route() &&
                context_.last_outage.empty(),
      .min_in_sync = context_.options.min_in_sync};
  while (!admin_requests_.empty() && IsSnapshotFreshFor(admin_requests_.front())) {
    peers::Roster roster = snapshot_.roster;
    core::Refusal refusal = Edit(admin_requests_.front().command, now, roster);
    is_granting_ = !refusal;
    if (is_granting_) return roster;
    Answer(std::move(refusal));
  }
  return std::nullopt;
}

// A change that rests on an old snapshot fails its compare-and-swap, as taking the lease writes the
// roster too. Nothing would catch a refusal that does.
bool Election::IsSnapshotFreshFor(const AdminRequest& admin) const {
  return admin.has_etcd_request && snapshot_.roster.epoch() >= context_.identity.promised();
}

bool Election::ShouldBid(NodeState node) const {
  const peers::Roster& roster = snapshot_.roster;
  if (!is_member_ || node.draining || !vacant_since_ || HasWon() ||
      !InSyncOf(roster).contains(self_.name()) || context_.replica.log()->id() != roster.log_id() ||
      !node.has_room) {
    return false;
  }
  if (roster.successor() == self_.name() || roster.in_sync_size() == 1) return true;
  const Millis wait = (roster.successor().empty() ? Millis(0) : kWaitForSuccessor) +
                      (context_.trusted ? Millis(0) : kWaitForTrusted) +
                      (node.follows ? kWaitForLiveLeader : Millis(0));
  return context_.awake >= std::max(*vacant_since_ + wait, no_bid_before_);
}

bool Election::HasWon() const {
  return bid_ != 0 && snapshot_.roster.epoch() == bid_ &&
         snapshot_.roster.leader() == self_.name() && context_.identity.promised() == bid_ &&
         is_member_;
}

void Election::OnSteppedDown(const Leader& leader) {
  if (bid_ == leader.epoch()) bid_ = 0;
  no_bid_before_ = context_.awake + kPauseAfterLeading;
  if (!leader.successor().empty()) successor_hint_.emplace(leader.epoch(), leader.successor());
}

void Election::OnDone(absl::StatusOr<Registry::RosterSnapshot> snapshot) {
  is_busy_ = false;
  // A node that is started empty founds a cluster in the place of a lost one, which must not stop
  // this.
  if (snapshot.ok() && is_member_ &&
      snapshot->roster.cluster_id() != context_.identity.cluster_id()) {
    snapshot = absl::NotFoundError(kRosterLost);
  }
  LOG_IF(WARNING, error_.ok() && !snapshot.ok())
      << "etcd cannot be reached: " << snapshot.status().message();
  LOG_IF(INFO, !error_.ok() && snapshot.ok()) << "etcd can be reached again";
  error_ = snapshot.status();
  const bool was_granting = std::exchange(is_granting_, false);
  if (!snapshot.ok()) {
    polled_at_ = context_.now.steady;
    vacant_since_.reset();
    while (!admin_requests_.empty()) {
      Answer(core::Refuse(v1::Error::RETRY_LATER, "etcd cannot be reached: ", error_.message(),
                          "; `escrowctl cluster status` shows whether the change was made"));
    }
    return;
  }
  if (was_granting && snapshot->applied) Answer(core::kAccepted);
  has_snapshot_ = true;
  snapshot_ = *std::move(snapshot);
  vacant_since_ =
      snapshot_.lease_held ? std::nullopt : std::optional(vacant_since_.value_or(context_.awake));
  if (snapshot_.revision == 0) return;
  context_.failure.Update(Accept(snapshot_.roster));
}

absl::Status Election::Accept(const peers::Roster& roster) {
  Identity& identity = context_.identity;
  const std::string& directory = context_.options.directory;
  const bool is_blank =
      context_.replica.is_empty() && (identity.cluster_id() == 0 || identity.is_founding());
  if (identity.cluster_id() != roster.cluster_id() && !is_blank) {
    return absl::InvalidArgumentError(
        absl::StrCat(directory,
                     " has the data of another cluster, or of a single broker; "
                     "only a cluster's first node may bring data. Check --etcd and --cluster. If "
                     "etcd has lost its data, keep this directory and see --refound; otherwise "
                     "start with an empty directory"));
  }
  if (roster.format() > storage::kFormatVersion)
    return storage::NewerFormatError("the cluster's log", roster.format());
  if (!is_blank && roster.epoch() < promised_before_request_) {
    return absl::FailedPreconditionError(
        "etcd has gone back to an earlier state, so its in-sync set cannot be believed; "
        "delete the cluster's keys there, and start the node that led last with --refound");
  }
  // On a full disk it neither follows nor leads until they are saved.
  for (const absl::Status& saved :
       {identity.Join(roster.cluster_id()), identity.Promise(roster.epoch())}) {
    if (!absl::IsResourceExhausted(saved)) ESCROW_RETURN_IF_ERROR(saved);
  }

  const peers::Roster::Member* member = FindMember(roster, self_.name());
  const bool is_listed = member != nullptr && member->incarnation() == self_.incarnation();
  if (is_member_ && member == nullptr) {
    return absl::FailedPreconditionError(
        "this node has been removed from the cluster; started again, it joins anew");
  }
  if (is_member_ && !is_listed) {
    return absl::InvalidArgumentError(absl::StrCat("another process has started as node ",
                                                   self_.name(), ", at ", member->address(),
                                                   "; give each its own --node"));
  }
  is_member_ = is_listed;
  return absl::OkStatus();
}

void Election::Request(SessionId session, const v1::Command& command) {
  if (admin_requests_.size() < kMaxAdminRequests && is_member_)
    return admin_requests_.push_back({session, command});
  v1::Reply reply;
  reply.set_request_id(command.request_id());
  *reply.mutable_error() = core::Refuse(
      v1::Error::RETRY_LATER, "this node has not reached etcd, or is busy with other changes");
  context_.router.Answer(session, std::move(reply));
}

void Election::Answer(core::Refusal refusal) {
  const AdminRequest admin = std::move(admin_requests_.front());
  admin_requests_.pop_front();
  v1::Reply reply;
  reply.set_request_id(admin.command.request_id());
  if (refusal) {
    *reply.mutable_error() = *std::move(refusal);
  } else {
    LOG(INFO) << "An operator has changed the cluster: " << core::ProtoLine(admin.command);
    admin.command.has_remove_node() ? void(reply.mutable_remove_node())
                                    : void(reply.mutable_transfer_leadership());
  }
  context_.router.Answer(admin.session, std::move(reply));
}

}  // namespace escrow::cluster
