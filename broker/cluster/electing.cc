#include "broker/cluster/electing.h"

#include <glog/logging.h>

#include "common/status_macros.h"
#include "storage/segment.h"

namespace escrow::cluster {
namespace {

using core::Millis;
using Lease = Registry::Errand::Lease;

constexpr Millis kLookPeriod(300);
constexpr Millis kLookPeriodWithoutLeader(50);
constexpr Millis kPauseAfterError(200);
// Head starts at a vacant lease: for the successor, for the nodes that need not compare logs, and
// for a leader that has only lost its lease to an outage of etcd.
constexpr Millis kWaitForSuccessor(1500);
constexpr Millis kWaitForTrusted = std::chrono::seconds(1);
constexpr Millis kWaitForLiveLeader = std::chrono::seconds(3);
constexpr Millis kRestAfterLeading = std::chrono::seconds(2);
constexpr std::size_t kMaxWishes = 16;
constexpr const char* kRosterLost =
    "etcd has no record of this node's cluster. Check --etcd and --cluster; if etcd has lost its "
    "data, start the node that led last with --refound";

}  // namespace

Electing::Electing(Premises& premises, Registry& registry, runtime::Executor& executor)
    : premises_(premises),
      registry_(registry),
      executor_(executor),
      random_(premises.options.runtime.log.seed + 1) {
  self_.set_name(premises.options.name);
  self_.set_address(premises.options.address);
  self_.set_incarnation(random_());
}

void Electing::Step(Standing standing) {
  if (is_busy_) return;
  const core::Deadline now = premises_.now.steady;
  Millis period =
      standing.leader != nullptr || standing.follows ? kLookPeriod : kLookPeriodWithoutLeader;
  if (!error_.ok()) period = kPauseAfterError;
  const bool is_due = now >= looked_at_ + period;
  if (!error_.ok() && !is_due) return;
  // After an error it looks first, since what it knows may be stale.
  Errand errand = has_sight_ && error_.ok() ? Plan(standing) : Errand{};
  const bool keeps_lease = standing.leader != nullptr || (HasWon() && !standing.draining);
  if (errand.lease == Lease::kGiveUp && keeps_lease) errand.lease = Lease::kKeep;
  const bool gives_up = may_hold_lease_ && errand.lease == Lease::kGiveUp;
  const bool looks = is_due && (!standing.draining || keeps_lease);
  const bool looks_for_wish =
      !wishes_.empty() && !IsSightFreshFor(wishes_.front()) && premises_.failure.ok();
  if (errand.proposal || gives_up || looks || looks_for_wish) Start(std::move(errand));
}

void Electing::Start(Errand errand) {
  errand.if_revision = sight_.revision;
  may_hold_lease_ = errand.lease != Lease::kGiveUp;
  looked_at_ = premises_.now.steady;
  for (Wish& wish : wishes_) wish.has_errand = true;
  promised_before_errand_ = premises_.identity.promised();
  is_busy_ = true;
  auto result = std::make_shared<absl::StatusOr<Registry::Sight>>();
  executor_.Submit({.lane = runtime::Lane::kRegistry,
                    .work = [result, &registry = registry_,
                             errand = std::move(errand)] { *result = registry.Run(errand); },
                    .then = [this, result] { OnDone(std::move(*result)); }});
}

Registry::Errand Electing::Plan(Standing standing) {
  if (!premises_.failure.ok()) return {};
  if (sight_.revision == 0) return {.proposal = Found()};
  if (!is_member_) return {.proposal = Enrol()};
  if (bequest_ && bequest_->first == sight_.roster.epoch()) {
    peers::Roster roster = sight_.roster;
    roster.set_successor(std::exchange(bequest_, std::nullopt)->second);
    return {.proposal = std::move(roster)};
  }
  if (standing.leader != nullptr && !sight_.lease_held) return {Lease::kTake, sight_.roster};
  if (std::optional<peers::Roster> granted = Grant(standing))
    return {.proposal = std::move(granted)};
  if (standing.leader != nullptr) return {.proposal = standing.leader->Propose()};
  return ShouldBid(standing) ? Errand{Lease::kTake, Bid()} : Errand{};
}

peers::Roster Electing::Bid() {
  peers::Roster roster = sight_.roster;
  bid_ = roster.epoch() + 1;
  roster.set_epoch(bid_);
  roster.set_leader(self_.name());
  roster.set_format(storage::kFormatVersion);
  roster.clear_successor();
  return roster;
}

std::optional<peers::Roster> Electing::Found() {
  Identity& identity = premises_.identity;
  const bool was_member = identity.cluster_id() != 0 && !identity.is_founding();
  if (was_member && !premises_.options.refound) {
    LOG_EVERY_T(ERROR, 10) << kRosterLost;
    return std::nullopt;
  }
  const storage::CommitLog& log = *premises_.replica.log();
  if (!identity.is_founding())
    premises_.failure.Update(identity.Found(random_() | 1, log.tail().epoch));
  if (!premises_.failure.ok()) return std::nullopt;
  peers::Roster roster;
  roster.set_cluster_id(identity.cluster_id());
  roster.set_log_id(log.id());
  roster.set_format(storage::kFormatVersion);
  roster.set_epoch(identity.promised());
  roster.add_in_sync(self_.name());
  PutMember(roster, self_);
  return roster;
}

std::optional<peers::Roster> Electing::Enrol() {
  peers::Roster roster = sight_.roster;
  PutMember(roster, self_);
  if (roster.members_size() <= kMaxMembers) return roster;
  premises_.failure.Update(absl::FailedPreconditionError(
      absl::StrCat("the cluster is at its limit of ", kMaxMembers,
                   " nodes; take old ones off with `escrowctl cluster remove`")));
  return std::nullopt;
}

std::optional<peers::Roster> Electing::Grant(Standing standing) {
  const Circumstances now = {
      // A leader outlives its lease while it cannot reach etcd.
      .has_leader = sight_.lease_held || standing.leader != nullptr || standing.follows,
      // The lease alone may be a candidate's, who has yet to find out whose disk is current. Until
      // there is a route, the last report may be of the leader before.
      .serves = sight_.lease_held && premises_.trusted && premises_.router.has_route() &&
                premises_.last_outage.empty(),
      .min_in_sync = premises_.options.min_in_sync};
  while (!wishes_.empty() && IsSightFreshFor(wishes_.front())) {
    peers::Roster roster = sight_.roster;
    core::Refusal refusal = Edit(wishes_.front().command, now, roster);
    is_granting_ = !refusal;
    if (is_granting_) return roster;
    Answer(std::move(refusal));
  }
  return std::nullopt;
}

// A change that rests on an old sight fails its compare-and-swap, as taking the lease writes the
// roster too. Nothing would catch a refusal that does.
bool Electing::IsSightFreshFor(const Wish& wish) const {
  return wish.has_errand && sight_.roster.epoch() >= premises_.identity.promised();
}

bool Electing::ShouldBid(Standing standing) const {
  const peers::Roster& roster = sight_.roster;
  if (!is_member_ || standing.draining || !vacant_since_ || HasWon() ||
      !InSyncOf(roster).contains(self_.name()) ||
      premises_.replica.log()->id() != roster.log_id()) {
    return false;
  }
  if (roster.successor() == self_.name() || roster.in_sync_size() == 1) return true;
  const Millis wait = (roster.successor().empty() ? Millis(0) : kWaitForSuccessor) +
                      (premises_.trusted ? Millis(0) : kWaitForTrusted) +
                      (standing.follows ? kWaitForLiveLeader : Millis(0));
  return premises_.awake >= std::max(*vacant_since_ + wait, no_bid_before_);
}

bool Electing::HasWon() const {
  return bid_ != 0 && sight_.roster.epoch() == bid_ && sight_.roster.leader() == self_.name() &&
         premises_.identity.promised() == bid_ && is_member_;
}

void Electing::OnRetired(const Leader& leader) {
  if (bid_ == leader.epoch()) bid_ = 0;
  no_bid_before_ = premises_.awake + kRestAfterLeading;
  if (!leader.successor().empty()) bequest_.emplace(leader.epoch(), leader.successor());
}

void Electing::OnDone(absl::StatusOr<Registry::Sight> sight) {
  is_busy_ = false;
  // A node that is started empty founds a cluster in the place of a lost one, which must not stop
  // this.
  if (sight.ok() && is_member_ && sight->roster.cluster_id() != premises_.identity.cluster_id()) {
    sight = absl::NotFoundError(kRosterLost);
  }
  LOG_IF(WARNING, error_.ok() && !sight.ok())
      << "etcd cannot be reached: " << sight.status().message();
  LOG_IF(INFO, !error_.ok() && sight.ok()) << "etcd can be reached again";
  error_ = sight.status();
  const bool was_granting = std::exchange(is_granting_, false);
  if (!sight.ok()) {
    looked_at_ = premises_.now.steady;
    vacant_since_.reset();
    while (!wishes_.empty()) {
      Answer(core::Refuse(v1::Error::RETRY_LATER, "etcd cannot be reached: ", error_.message(),
                          "; `escrowctl cluster status` shows whether the change was made"));
    }
    return;
  }
  if (was_granting && sight->applied) Answer(core::kAccepted);
  has_sight_ = true;
  sight_ = *std::move(sight);
  vacant_since_ =
      sight_.lease_held ? std::nullopt : std::optional(vacant_since_.value_or(premises_.awake));
  if (sight_.revision == 0) return;
  premises_.failure.Update(Accept(sight_.roster));
}

absl::Status Electing::Accept(const peers::Roster& roster) {
  Identity& identity = premises_.identity;
  const std::string& directory = premises_.options.directory;
  const bool is_blank =
      premises_.replica.is_empty() && (identity.cluster_id() == 0 || identity.is_founding());
  if (identity.cluster_id() != roster.cluster_id() && !is_blank) {
    return absl::FailedPreconditionError(
        absl::StrCat(directory,
                     " has the data of another cluster, or of a single broker; "
                     "only a cluster's first node may bring data. Check --etcd and --cluster. If "
                     "etcd has lost its data, keep this directory and see --refound; otherwise "
                     "start with an empty directory"));
  }
  if (roster.format() > storage::kFormatVersion)
    return storage::NewerFormatError("the cluster's log", roster.format());
  if (!is_blank && roster.epoch() < promised_before_errand_) {
    return absl::FailedPreconditionError(
        "etcd has gone back to an earlier state, so its in-sync set cannot be believed; "
        "delete the cluster's keys there, and start the node that led last with --refound");
  }
  ESCROW_RETURN_IF_ERROR(identity.Join(roster.cluster_id()));
  ESCROW_RETURN_IF_ERROR(identity.Promise(roster.epoch()));

  const peers::Roster::Member* member = FindMember(roster, self_.name());
  const bool is_listed = member != nullptr && member->incarnation() == self_.incarnation();
  if (is_member_ && !is_listed) {
    return absl::FailedPreconditionError(
        member == nullptr
            ? "this node has been removed from the cluster; started again, it joins anew"
            : absl::StrCat("another process has started as node ", self_.name(), ", at ",
                           member->address(), "; give each its own --node"));
  }
  is_member_ = is_listed;
  return absl::OkStatus();
}

void Electing::Request(SessionId session, const v1::Command& command) {
  if (wishes_.size() < kMaxWishes && is_member_) return wishes_.push_back({session, command});
  v1::Reply reply;
  reply.set_request_id(command.request_id());
  *reply.mutable_error() = core::Refuse(
      v1::Error::RETRY_LATER, "this node has not reached etcd, or is busy with other changes");
  premises_.router.Answer(session, std::move(reply));
}

void Electing::Answer(core::Refusal refusal) {
  const Wish wish = std::move(wishes_.front());
  wishes_.pop_front();
  v1::Reply reply;
  reply.set_request_id(wish.command.request_id());
  if (refusal) {
    *reply.mutable_error() = *std::move(refusal);
  } else {
    LOG(INFO) << "An operator has changed the cluster: " << wish.command.ShortDebugString();
    wish.command.has_remove_node() ? void(reply.mutable_remove_node())
                                   : void(reply.mutable_transfer_leadership());
  }
  premises_.router.Answer(wish.session, std::move(reply));
}

}  // namespace escrow::cluster
