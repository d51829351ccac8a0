#include "broker/core/transactions/timeouts.h"

namespace escrow::core {
namespace {

constexpr int kAbortsPerTick = 1024;
constexpr const char* kTimedOut = "it timed out";
constexpr const char* kConnectionLost = "its producer's connection was lost";
constexpr const char* kRewound = "a restore or repair may have taken some of its work";

}  // namespace

void Timeouts::AbortOverdue() {
  const Transactions& transactions = state_.transactions;
  const Branches& branches = state_.branches;
  const Deadline now = now_.steady;
  for (int left = kAbortsPerTick; left > 0 && FirstDue(timers_.transactions.timeouts()) <= now;
       --left) {
    const Transaction& overdue =
        *transactions.by_serial().at(timers_.transactions.timeouts().begin()->second);
    overdue.coordinated ? branch_outcomes_.MarkRollbackOnly(*branches.Find(overdue.id),
                                                            xa::kRolledBackForTimeout, kTimedOut)
                        : decider_.Abort(overdue.id, kTimedOut);
  }
  for (int left = kAbortsPerTick; left > 0 && FirstDue(timers_.branches) <= now; --left) {
    branch_outcomes_.DropBranch(branches.Find(timers_.branches.begin()->second)->xid());
  }
}

Deadline Timeouts::NextAbort() const {
  return std::min(FirstDue(timers_.transactions.timeouts()), FirstDue(timers_.branches));
}

void Timeouts::AbandonWork(ProducerId producer) {
  for (const Transaction* orphan : state_.transactions.WatchedOf(producer)) {
    if (orphan->open) {
      decider_.Abort(orphan->id, kConnectionLost);
    } else if (timers_.transactions.Of(*orphan).due != kNever) {
      timers_.transactions.Schedule(*orphan, now_.steady);
    }
  }
  for (const std::string& name : state_.branches.AssociatedWith(producer)) {
    branch_outcomes_.MarkRollbackOnly(*state_.branches.Find(name), xa::kRolledBackForLostLink,
                                      kConnectionLost);
  }
}

void Timeouts::AbandonRewoundBranches() {
  std::vector<records::Branch> unprepared;
  for (const auto& [name, branch] : state_.branches.by_name()) {
    if (branch.prepared_at_ms() == 0 && !branch.has_decision()) {
      unprepared.push_back(branch);
    }
  }
  for (records::Branch& branch : unprepared) {
    branch_outcomes_.MarkRollbackOnly(std::move(branch), xa::kRolledBack, kRewound);
  }
}

}  // namespace escrow::core
