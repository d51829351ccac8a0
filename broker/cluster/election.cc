#include "broker/cluster/election.h"

#include <glog/logging.h>

#include "storage/log/segment.h"

namespace escrow::cluster {
namespace {

using core::Millis;
using Lease = Registry::EtcdRequest::Lease;

constexpr Millis kPollPeriod(300);
constexpr Millis kPollPeriodWithoutLeader(50);
constexpr Millis kPauseAfterError(200);
// Head starts at a vacant lease: for the successor, for the nodes that need not compare logs or
// replay one, and for a leader that has only lost its lease to an outage of etcd.
constexpr Millis kWaitForSuccessor(1500);
constexpr Millis kWaitForTrusted = std::chrono::seconds(1);
constexpr Millis kWaitForReady(200);
constexpr Millis kWaitForLiveLeader = std::chrono::seconds(3);
// For the nodes of an earlier release, which could not follow a leader that raises the format.
constexpr Millis kWaitForOlderFormat(1500);
constexpr Millis kPauseAfterLeading = std::chrono::seconds(2);
// A leader that lives dials again at once after a link has closed, and takes the follower out of
// the in-sync set. Either keeps the follower from bidding, if it comes within this time.
constexpr Millis kWaitAfterHangUp(250);

bool IsStalled(const peers::Roster& roster) {
  return roster.stalled_epoch() != 0 && roster.stalled_epoch() == roster.epoch();
}

}  // namespace

Election::Election(NodeContext& context, Registry& registry, runtime::Executor& executor)
    : context_(context), registry_(registry), executor_(executor), membership_(context) {}

void Election::Step(NodeState node) {
  if (node.follows) hang_up_.reset();
  if (IsStalled(snapshot_.roster) && IsEligible(node)) {
    pre_vote_.Step(snapshot_.roster);
  } else {
    pre_vote_.Stop();
  }
  if (is_busy_) return;
  const core::Deadline now = context_.now.steady;
  Millis period = node.leader != nullptr || node.follows ? kPollPeriod : kPollPeriodWithoutLeader;
  if (!error_.ok()) period = kPauseAfterError;
  const bool is_due = now >= polled_at_ + period;
  if (!error_.ok() && !is_due) return;
  // After an error it polls first, since what it knows may be stale.
  EtcdRequest request = has_snapshot_ && error_.ok() ? Plan(node) : EtcdRequest{};
  const bool keeps_lease =
      node.leader != nullptr ? !node.leader->is_stalled() : HasWon() && !node.draining;
  if (request.lease == Lease::kGiveUp && keeps_lease) request.lease = Lease::kKeep;
  const bool gives_up = may_hold_lease_ && request.lease == Lease::kGiveUp;
  const bool polls = is_due && (!node.draining || keeps_lease);
  const bool polls_for_admin = membership_.WantsPoll(snapshot_);
  if (request.proposal || gives_up || polls || polls_for_admin) Start(std::move(request));
}

void Election::Start(EtcdRequest request) {
  may_hold_lease_ = request.lease != Lease::kGiveUp;
  polled_at_ = context_.now.steady;
  membership_.OnRequestStarted(request);
  is_busy_ = true;
  auto result = std::make_shared<absl::StatusOr<Registry::RosterSnapshot>>();
  executor_.Submit({.lane = runtime::Lane::kRegistry,
                    .work = [result, &registry = registry_,
                             request = std::move(request)] { *result = registry.Run(request); },
                    .then = [this, result] { OnDone(std::move(*result)); }});
}

Registry::EtcdRequest Election::Plan(NodeState node) {
  if (!context_.failure.ok()) return {};
  if (!is_member() || snapshot_.revision == 0) return {.proposal = membership_.Join(snapshot_)};
  if (successor_hint_ && successor_hint_->first == snapshot_.roster.epoch()) {
    peers::Roster roster = snapshot_.roster;
    roster.set_successor(std::exchange(successor_hint_, std::nullopt)->second);
    // It has given way to a longer log, as it would in every epoch until that one's node leads.
    if (!context_.trusted) roster.set_stalled_epoch(roster.epoch());
    return {.proposal = std::move(roster)};
  }
  if (auto request = node.leader != nullptr ? PlanLease(*node.leader) : std::nullopt)
    return *std::move(request);
  if (auto granted = membership_.Grant(snapshot_, node.leader != nullptr || node.follows))
    return {.proposal = std::move(granted)};
  if (node.leader != nullptr) return {.proposal = node.leader->Propose()};
  return ShouldBid(node) ? EtcdRequest{Lease::kTake, Bid()} : EtcdRequest{};
}

// A stalled leader keeps its epoch, since winning another would not help it. It leaves the lease to
// any node that can do better, and takes it back when it can go on.
std::optional<Registry::EtcdRequest> Election::PlanLease(const Leader& leader) const {
  const bool is_stalled = leader.is_stalled();
  if (is_stalled == IsStalled(snapshot_.roster) && (is_stalled || snapshot_.lease_held))
    return std::nullopt;
  peers::Roster roster = snapshot_.roster;
  roster.set_stalled_epoch(is_stalled ? roster.epoch() : 0);
  return EtcdRequest{is_stalled ? Lease::kGiveUp : Lease::kTake, std::move(roster)};
}

peers::Roster Election::Bid() {
  peers::Roster roster = snapshot_.roster;
  presumed_dead_ = roster.successor().empty() ? roster.leader() : "";
  bid_ = roster.epoch() + 1;
  roster.set_epoch(bid_);
  roster.set_leader(membership_.name());
  roster.set_format(storage::kFormatVersion);
  roster.clear_successor();
  roster.clear_stalled_epoch();
  return roster;
}

bool Election::IsEligible(NodeState node) const {
  const peers::Roster& roster = snapshot_.roster;
  return is_member() && node.leader == nullptr && !node.draining && node.can_lead && !HasWon() &&
         InSyncOf(roster).contains(membership_.name()) &&
         context_.replica.log()->id() == roster.log_id();
}

std::optional<core::Deadline> Election::LeaderlessFrom() const {
  if (!hang_up_ || hang_up_->epoch != snapshot_.roster.epoch()) return vacant_since_;
  return std::min(hang_up_->at + kWaitAfterHangUp, vacant_since_.value_or(core::kNever));
}

bool Election::ShouldBid(NodeState node) const {
  const peers::Roster& roster = snapshot_.roster;
  const std::optional<core::Deadline> from = LeaderlessFrom();
  if (!from || context_.awake < *from || !IsEligible(node)) return false;
  if (roster.successor() == membership_.name() || roster.in_sync_size() == 1) return true;
  if (IsStalled(roster)) return pre_vote_.has_passed();
  if (roster.format() < storage::kFormatVersion &&
      (!vacant_since_ || context_.awake < *vacant_since_ + kWaitForOlderFormat)) {
    return false;
  }
  const Millis wait = (roster.successor().empty() ? Millis(0) : kWaitForSuccessor) +
                      (context_.trusted ? Millis(0) : kWaitForTrusted) +
                      (context_.is_ready ? Millis(0) : kWaitForReady) +
                      (node.follows ? kWaitForLiveLeader : Millis(0));
  return context_.awake >= std::max(*from + wait, no_bid_before_);
}

bool Election::HasWon() const {
  return bid_ != 0 && snapshot_.roster.epoch() == bid_ &&
         snapshot_.roster.leader() == membership_.name() && context_.identity.promised() == bid_ &&
         is_member();
}

void Election::OnSteppedDown(const Leader& leader) {
  if (bid_ == leader.epoch()) bid_ = 0;
  no_bid_before_ = context_.awake + kPauseAfterLeading;
  if (!leader.successor().empty()) successor_hint_.emplace(leader.epoch(), leader.successor());
}

void Election::OnDone(absl::StatusOr<Registry::RosterSnapshot> snapshot) {
  is_busy_ = false;
  membership_.OnRequestDone(snapshot);
  LOG_IF(WARNING, error_.ok() && !snapshot.ok())
      << "etcd cannot be reached: " << snapshot.status().message();
  LOG_IF(INFO, !error_.ok() && snapshot.ok()) << "etcd can be reached again";
  error_ = snapshot.status();
  if (!snapshot.ok()) {
    polled_at_ = context_.now.steady;
    vacant_since_.reset();
    return;
  }
  has_snapshot_ = true;
  snapshot_ = *std::move(snapshot);
  vacant_since_ =
      snapshot_.lease_held ? std::nullopt : std::optional(vacant_since_.value_or(context_.awake));
}

}  // namespace escrow::cluster
