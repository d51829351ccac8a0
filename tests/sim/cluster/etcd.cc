#include "tests/sim/cluster/etcd.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace escrow::sim {
namespace {

constexpr Millis kLeaseTime = 2s;

}  // namespace

bool HasInSync(const Roster& roster, const std::string& name) {
  return std::ranges::count(roster.in_sync(), name) > 0;
}

absl::StatusOr<Etcd::RosterSnapshot> Etcd::Run(int node, std::uint64_t process,
                                               const EtcdRequest& request) {
  const auto is_cut_off = [&] { return world_.stormy && world_.now() < cut_off_until_[node]; };
  const auto failure = [] { return absl::UnavailableError("no answer"); };
  if (is_cut_off()) return failure();
  std::uint64_t& last_read = last_read_[process];
  const std::uint32_t chance = world_.stormy ? world_.scenario.failing_etcd_requests : 0;
  const bool fails = world_.random.Percent(request.proposal ? chance : chance / 5);
  if (fails && world_.random.Percent(50)) {
    ApplyLate(process, request, last_read);
    return failure();
  }
  if (fails && world_.random.Percent(50)) return failure();
  RosterSnapshot snapshot = Apply(process, request, last_read);
  // The write itself may have sprung an ambush.
  if (fails || is_cut_off()) {
    if (snapshot.applied) world_.Count("proposal taken, and its answer lost");
    return failure();
  }
  last_read = key_.write;
  return snapshot;
}

void Etcd::ApplyLate(std::uint64_t process, const EtcdRequest& request, std::uint64_t if_write) {
  if (request.proposal) late_proposals_.emplace(if_write, *request.proposal);
  const auto longest = world_.random.OneOf<Millis>({500ms, 2s, 8s});
  world_.After(world_.random.UpTo(longest), [=, this, losses = losses_] {
    if (losses == losses_ && Apply(process, request, if_write).applied)
      world_.Count("proposal taken late");
  });
}

Etcd::RosterSnapshot Etcd::Apply(std::uint64_t process, const EtcdRequest& request,
                                 std::uint64_t if_write) {
  if (lease_ && lease_->until <= world_.now()) {
    world_.Count("lease that ran out");
    lease_.reset();
  }
  const bool applied =
      request.proposal && request.if_revision == key_.revision && if_write == key_.write;
  if (applied) Write(*request.proposal);
  if (applied && request.lease == EtcdRequest::Lease::kTake) lease_ = Lease{.process = process};
  if (lease_ && lease_->process == process) {
    lease_->until = world_.now() + kLeaseTime;
    if (request.lease == EtcdRequest::Lease::kGiveUp) lease_.reset();
  }
  return {.revision = key_.revision,
          .roster = key_.roster,
          .lease_held = lease_.has_value(),
          .applied = applied};
}

void Etcd::Write(const Roster& roster) {
  if (is_believable_) {
    CheckChange(key_.roster, roster);
    on_change(key_.roster, roster);
  } else if (key_.roster.cluster_id() == 0 && roster.cluster_id() != 0) {
    is_believable_ = true;
    world_.RequireRule(cluster_id_ == 0 || cluster_id_ == roster.cluster_id(),
                       "a second cluster was founded");
    cluster_id_ = roster.cluster_id();
  }
  key_ = {.revision = key_.revision + 1, .write = ++writes_, .roster = roster};
  if (!world_.is_tracing()) return;
  if (roster.cluster_id() == 0)
    return world_.Trace("etcd has a roll call of ", roster.roll_call().entries_size(), " nodes");
  world_.Trace("etcd has epoch ", roster.epoch(), ", leader ", roster.leader(), ", in sync ",
               absl::StrJoin(roster.in_sync(), " "), ", successor ", roster.successor());
}

void Etcd::CheckChange(const Roster& before, const Roster& after) {
  world_.RequireRule(after.cluster_id() == cluster_id_, "a sound roster was given up");
  if (after.in_sync_size() < before.in_sync_size()) {
    world_.Count("replica dropped");
    const bool is_forced = may_be_forced && after.members_size() < before.members_size();
    world_.RequireRule(
        is_forced || std::cmp_greater_equal(after.in_sync_size(), world_.scenario.min_in_sync),
        "rule 3: the in-sync set has shrunk below its minimum");
  }
  if (after.in_sync_size() > before.in_sync_size() && after.epoch() > 1)
    world_.Count("replica taken back");
  world_.RequireRule(after.epoch() == before.epoch() || HasInSync(before, after.leader()),
                     "rule 1: node ", after.leader(), " was elected, and is not in sync");
}

void Etcd::TakeSnapshot() {
  if (is_believable_) snapshot_ = key_;
}

void Etcd::Replace(const Key& key) {
  key_ = key;
  is_believable_ = false;
  ++losses_;
  lease_.reset();
  late_proposals_.clear();
}

bool Etcd::IsSurelyInSync(const std::string& name) const {
  const auto [first, last] = late_proposals_.equal_range(key_.write);
  return HasInSync(key_.roster, name) &&
         std::all_of(first, last, [&](const auto& late) { return HasInSync(late.second, name); });
}

bool Etcd::MayBeInSync(const std::string& name) const {
  const auto [first, last] = late_proposals_.equal_range(key_.write);
  return HasInSync(key_.roster, name) ||
         std::any_of(first, last, [&](const auto& late) { return HasInSync(late.second, name); });
}

}  // namespace escrow::sim
