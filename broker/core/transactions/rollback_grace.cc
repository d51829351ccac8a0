#include "broker/core/transactions/rollback_grace.h"

#include <algorithm>

#include "broker/core/transactions/check_policy.h"

namespace escrow::core {
namespace {

constexpr int kGracesEndedPerRun = 1024;
// A grace may have run out while the broker was down. RocketMQ's Go and Python clients take up to
// 10 minutes to come back.
constexpr Millis kTimeToReconnect = std::chrono::minutes(15);
// Producers that have left are forgotten once there are this many more names than checkers.
constexpr std::size_t kSpareNames = 16;

}  // namespace

bool RollbackGrace::IsRollbackUnconfirmed(const Transaction& transaction, ClientId client,
                                          SessionId session) {
  if (transaction.open || transaction.coordinated) return false;
  if (client != ClientId::kNone && client == transaction.sender) return false;
  const bool is_unverified = client != ClientId::kNone && !sessions_.Get(session).principal;
  return (transaction.unverified || is_unverified) &&
         CheckPolicyOf(state_, config_, transaction.group->name).rollback_grace > Millis(0);
}

void RollbackGrace::NoteUnconfirmedRollback(const Transaction& transaction, ClientId client,
                                            const std::string& by, bool recorded) {
  const std::string& group = transaction.group->name;
  // Producers come and go throughout the grace, and their answers must not fill the log.
  if (!transaction.rollback || recorded || (transaction.parked && !transaction.damaged)) {
    records::Record record;
    writer_.StartOp(record, transaction.id, by)
        .mutable_rollback_unconfirmed()
        ->set_grace_ms(ToMillis(CheckPolicyOf(state_, config_, group).rollback_grace));
    writer_.Write(record);
  }
  std::vector<ClientId>& said_by = timers_.transactions.said_roll_back[transaction.serial];
  if (said_by.size() >= checkers_.MembersOf(group).size() + kSpareNames) {
    std::erase_if(said_by, [&](ClientId each) { return checkers_.Find(group, each) == nullptr; });
  }
  const auto place = std::ranges::lower_bound(said_by, client);
  if (place == said_by.end() || *place != client) said_by.insert(place, client);
}

void RollbackGrace::EndGraces(Deadline started) {
  DeadlineQueue<std::uint64_t>& graces = timers_.transactions.graces;
  const Deadline now = now_.steady;
  for (int left = kGracesEndedPerRun; left > 0 && NextGraceEnd() <= now; --left) {
    const Transaction& transaction = *state_.transactions.by_serial().at(graces.begin()->second);
    const CheckPolicy policy = CheckPolicyOf(state_, config_, transaction.group->name);
    const Deadline all_are_back = started + std::min(policy.rollback_grace, kTimeToReconnect);
    if (now < all_are_back) {
      graces.Set(transaction.serial, all_are_back);
    } else if (policy.paused || transaction.damaged || checkers_.AwaitsAnswer(transaction)) {
      graces.Set(transaction.serial, now + policy.interval_max);
    } else {
      decider_.Abort(
          transaction.id,
          absl::StrCat(transaction.rollback->by,
                       " answered \"roll back\", and nobody committed it within the grace"));
    }
  }
}

Deadline RollbackGrace::NextGraceEnd() const {
  // A broker that is shutting down has forgotten who might still answer.
  return pressure_.draining ? kNever : FirstDue(timers_.transactions.graces);
}

}  // namespace escrow::core
