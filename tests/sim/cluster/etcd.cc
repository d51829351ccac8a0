#include "tests/sim/cluster/etcd.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace escrow::sim {
namespace {

using cluster::peers::Roster;

constexpr Millis kLeaseTime = 2s;

bool HasInSync(const Roster& roster, const std::string& name) {
  return std::ranges::count(roster.in_sync(), name) > 0;
}

}  // namespace

absl::StatusOr<Etcd::RosterSnapshot> Etcd::Run(int node, std::uint64_t process,
                                               const EtcdRequest& request) {
  absl::Status failure = absl::UnavailableError("no answer");
  if (!world_.stormy) return Apply(process, request);
  if (world_.now() < cut_off_until_[node]) return failure;
  const std::uint32_t chance = world_.scenario.failing_etcd_requests;
  if (!world_.random.Percent(request.proposal ? chance : chance / 5))
    return Apply(process, request);
  if (world_.random.Percent(50)) {
    ApplyLate(process, request);
  } else if (world_.random.Percent(50) && Apply(process, request).applied) {
    world_.Count("proposal taken, and its answer lost");
  }
  return failure;
}

void Etcd::ApplyLate(std::uint64_t process, const EtcdRequest& request) {
  if (request.proposal) late_proposals_.emplace(request.if_revision, *request.proposal);
  const auto longest = world_.random.OneOf<Millis>({500ms, 2s, 8s});
  world_.After(world_.random.UpTo(longest), [=, this] {
    if (Apply(process, request).applied) world_.Count("proposal taken late");
  });
}

Etcd::RosterSnapshot Etcd::Apply(std::uint64_t process, const EtcdRequest& request) {
  if (lease_ && lease_->until <= world_.now()) {
    world_.Count("lease that ran out");
    lease_.reset();
  }
  const bool takes = request.lease == EtcdRequest::Lease::kTake;
  const bool applied = request.proposal && request.if_revision == revision_;
  if (applied) Write(*request.proposal);
  if (applied && takes) lease_ = Lease{.process = process};
  if (lease_ && lease_->process == process) {
    lease_->until = world_.now() + kLeaseTime;
    if (request.lease == EtcdRequest::Lease::kGiveUp) lease_.reset();
  }
  return {.revision = revision_,
          .roster = roster_,
          .lease_held = lease_.has_value(),
          .applied = applied};
}

void Etcd::Write(const Roster& roster) {
  if (roster.in_sync_size() < roster_.in_sync_size()) {
    world_.Count("replica dropped");
    world_.Require(std::cmp_greater_equal(roster.in_sync_size(), world_.scenario.min_in_sync),
                   "the in-sync set has shrunk below its minimum");
  }
  if (roster.in_sync_size() > roster_.in_sync_size() && roster.epoch() > 1)
    world_.Count("replica taken back");
  world_.Require(roster.epoch() == roster_.epoch() || HasInSync(roster_, roster.leader()),
                 roster.leader(), " was elected, and is not in sync");
  ++revision_;
  roster_ = roster;
  world_.Trace("etcd has epoch ", roster.epoch(), ", leader ", roster.leader(), ", in sync ",
               absl::StrJoin(roster.in_sync(), " "), ", successor ", roster.successor());
}

bool Etcd::IsSurelyInSync(const std::string& name) const {
  const auto [first, last] = late_proposals_.equal_range(revision_);
  return HasInSync(roster_, name) &&
         std::all_of(first, last, [&](const auto& late) { return HasInSync(late.second, name); });
}

}  // namespace escrow::sim
