#include "broker/core/admin/wait_reason.h"

#include <map>

#include "broker/core/admin/branches.h"
#include "broker/core/base/validation.h"
#include "broker/core/transactions/check_policy.h"

namespace escrow::core {

v1::WaitReason WaitReasons::ReasonOf(const Transaction& transaction) const {
  if (transaction.open) return v1::WAIT_REASON_OPEN;
  if (transaction.coordinated) return v1::WAIT_REASON_MANAGER;
  if (transaction.damaged) return v1::WAIT_REASON_DAMAGED;
  // Ahead of a pause, which must not silence the alarms for parked transactions.
  if (transaction.parked) return v1::WAIT_REASON_PARKED;
  if (IsPaused(transaction)) return v1::WAIT_REASON_PAUSED;
  const TransactionTimer& timer = timers_.transactions.Of(transaction);
  const bool due = timer.due <= now_.steady;
  const bool was_asked = transaction.checks > 0 || timer.progress || transaction.rollback;
  if (!was_asked && !due) return v1::WAIT_REASON_PRODUCER;
  // Ahead of a check in flight, since asking a producer that has no checker must not end an alarm.
  if (!checkers_.HasKnownToAsk(transaction)) {
    return transaction.rollback ? v1::WAIT_REASON_UNCONFIRMED_ROLLBACK : v1::WAIT_REASON_NO_CHECKER;
  }
  if (timer.due == kNever) return v1::WAIT_REASON_ASKING;
  return due ? v1::WAIT_REASON_CHECK_QUEUED : v1::WAIT_REASON_UNKNOWN;
}

std::string WaitReasons::ExplainNobody(const Transaction& transaction) const {
  const std::string& group = transaction.group->name;
  if (checkers_.HasAnyToAsk(transaction)) {
    return absl::StrCat("no connected producer of group ", group,
                        " has shown that it has a checker; they are asked, and no check is spent");
  }
  const GuardId& guard = transaction.scope->guard;
  return absl::StrCat("no producer of group ", group, " is connected to ask",
                      guard ? " that has a guard on its database" : "",
                      guard && !guard->empty() ? " " + *guard : "");
}

std::string WaitReasons::Explain(const Transaction& transaction) const {
  if (transaction.coordinated) {
    return "XA branch: " + WhyWaiting(state_, now_, timers_, *state_.branches.Find(transaction.id));
  }
  const std::string detail = transaction.detail ? ": " + *transaction.detail : "";
  const std::string wait =
      FormatDuration(Millis(now_.MillisUntil(timers_.transactions.Of(transaction).due)));
  switch (ReasonOf(transaction)) {
    case v1::WAIT_REASON_OPEN:
      return "its producer may add to it; if that stays silent, it is rolled back in " + wait;
    case v1::WAIT_REASON_DAMAGED:
      return "a message cannot be read" + detail;
    case v1::WAIT_REASON_PAUSED:
      return state_.paused.pause().checks()
                 ? "check-backs are paused; see `escrowctl status`"
                 : "its group's check-backs are paused; see `escrowctl producer list`";
    case v1::WAIT_REASON_PARKED:
      return absl::StrCat(
          "still unknown after ", transaction.checks, " checks", detail,
          checkers_.CountFor(transaction) > 0 ? "" : "; " + ExplainNobody(transaction),
          IsPaused(transaction) ? "; check-backs are paused" : "");
    case v1::WAIT_REASON_ASKING:
      return "a producer is being asked";
    case v1::WAIT_REASON_PRODUCER:
      return "its producer has not decided; first check in " + wait;
    case v1::WAIT_REASON_NO_CHECKER:
      return ExplainNobody(transaction);
    case v1::WAIT_REASON_UNCONFIRMED_ROLLBACK:
      return absl::StrCat(
          transaction.rollback->by,
          " answered \"roll back\", but may not share the sender's database; each producer that "
          "connects is asked, and unless one commits it is rolled back in ",
          FormatDuration(std::chrono::ceil<std::chrono::seconds>(
              Millis(now_.MillisUntil(timers_.transactions.graces.Get(transaction.serial))))));
    case v1::WAIT_REASON_CHECK_QUEUED:
      return "its check waits for a producer with room";
    default:
      return absl::StrCat("the last check ended unknown", detail, "; next in ", wait);
  }
}

bool WaitReasons::IsPaused(const Transaction& transaction) const {
  return CheckPolicyOf(state_, config_, transaction.group->name).paused;
}

Refusal WaitReasons::CountTransactions(const v1::CountTransactionsRequest& request,
                                       Call& call) const {
  using Count = v1::CountTransactionsResponse::Count;
  std::uint64_t serial = 0;
  ESCROW_RETURN_IF_REFUSED(ParsePageToken(request.page_token(), serial));
  v1::CountTransactionsResponse& response = *call.reply.mutable_count_transactions();
  response.set_listed_at_ms(now_.wall_ms);

  std::map<absl::string_view, std::map<v1::WaitReason, Count>> tallies;
  const Transactions::BySerial& all = state_.transactions.by_serial();
  auto next = all.lower_bound(serial);
  for (std::size_t left = limits::kExaminedPerPage;
       next != all.end() && left > 0 && tallies.size() < limits::kPageSize; ++next, --left) {
    const Transaction& transaction = *next->second;
    Count& count = tallies[transaction.group->name][ReasonOf(transaction)];
    if (count.transactions() == 0) {
      count.set_oldest_prepared_at_ms(transaction.prepared_at_ms);
      count.set_has_checker(true);
    }
    if (count.has_checker()) count.set_has_checker(checkers_.HasAnyToAsk(transaction));
    count.set_transactions(count.transactions() + 1);
  }
  if (next != all.end()) response.set_next_page_token(absl::StrCat(next->first));

  for (const auto& [group, tally] : tallies) {
    for (const auto& [reason, count] : tally) {
      Count& listed = *response.add_counts() = count;
      listed.set_group(std::string(group));
      listed.set_reason(reason);
    }
  }
  return kAccepted;
}

}  // namespace escrow::core
