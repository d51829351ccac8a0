#include "broker/core/timeouts.h"

#include "broker/core/xa/outcomes.h"

namespace escrow::core {
namespace {

constexpr int kAbortsPerTick = 1024;
constexpr const char* kTimedOut = "it timed out";
constexpr const char* kConnectionLost = "its producer's connection was lost";
constexpr const char* kRewound = "a restore or repair may have taken some of its work";

}  // namespace

void AbortOverdue(Context& context) {
  const Transactions& transactions = context.state.transactions;
  const Branches& branches = context.state.branches;
  const Deadline now = context.now.steady;
  for (int left = kAbortsPerTick; left > 0 && FirstDue(transactions.timeouts()) <= now; --left) {
    const Transaction& overdue =
        *transactions.by_serial().at(transactions.timeouts().begin()->second);
    overdue.coordinated
        ? Doom(context, *branches.Find(overdue.id), xa::kRolledBackForTimeout, kTimedOut)
        : Abort(context, overdue.id, kTimedOut);
  }
  for (int left = kAbortsPerTick; left > 0 && FirstDue(branches.expiries()) <= now; --left) {
    DropBranch(context, branches.Find(branches.expiries().begin()->second)->xid());
  }
}

Deadline NextAbort(const Context& context) {
  return std::min(FirstDue(context.state.transactions.timeouts()),
                  FirstDue(context.state.branches.expiries()));
}

void AbandonWork(Context& context, ProducerId producer) {
  Transactions& transactions = context.state.transactions;
  for (Transaction* orphan : transactions.WatchedOf(producer)) {
    if (orphan->open) {
      Abort(context, orphan->id, kConnectionLost);
    } else if (orphan->due != kNever) {
      transactions.Schedule(*orphan, context.now.steady, orphan->parked);
    }
  }
  for (const std::string& name : context.state.branches.AssociatedWith(producer)) {
    Doom(context, *context.state.branches.Find(name), xa::kRolledBackForLostLink, kConnectionLost);
  }
}

void AbandonRewoundBranches(Context& context) {
  std::vector<records::Branch> unprepared;
  for (const auto& [name, entry] : context.state.branches.by_name()) {
    if (entry.branch.prepared_at_ms() == 0 && !entry.branch.has_decision()) {
      unprepared.push_back(entry.branch);
    }
  }
  for (records::Branch& branch : unprepared) {
    Doom(context, std::move(branch), xa::kRolledBack, kRewound);
  }
}

}  // namespace escrow::core
