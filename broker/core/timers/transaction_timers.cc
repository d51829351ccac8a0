#include "broker/core/timers/transaction_timers.h"

namespace escrow::core {

void TransactionTimers::Add(const Transaction& transaction) {
  timers_.try_emplace(transaction.serial);
  if (transaction.scope->undecided == 1) queues_.try_emplace(transaction.scope);
}

void TransactionTimers::Remove(const Transaction& transaction) {
  const TransactionTimer timer = std::move(timers_.extract(transaction.serial).mapped());
  if (timer.queue != nullptr) {
    timer.queue->erase({timer.due, transaction.serial});
  } else if (timer.last_asked != SessionId{}) {
    moot_checks.emplace_back(timer.last_asked, transaction.id);
  }
  if (transaction.scope->undecided == 1) queues_.erase(transaction.scope);
  if (!transaction.rollback) return;
  graces.Set(transaction.serial, kNever);
  said_roll_back.erase(transaction.serial);
}

void TransactionTimers::Schedule(const Transaction& transaction, Deadline due) {
  if (due == kNever || (transaction.coordinated && !transaction.open)) {
    return Move(transaction.serial, nullptr, kNever);
  }
  if (transaction.open) return Move(transaction.serial, &timeouts_, due);
  CheckQueues& queues = QueuesOf(*transaction.scope);
  Move(transaction.serial, transaction.parked ? &queues.probes : &queues.checks, due);
}

void TransactionTimers::ScheduleUnattended(const Transaction& transaction, Deadline due) {
  Move(transaction.serial, &QueuesOf(*transaction.scope).unattended, due);
}

bool TransactionTimers::IsUnattended(const Transaction& transaction) const {
  return Of(transaction).queue == &queues_.at(transaction.scope).unattended;
}

void TransactionTimers::WakeUnattended(const GuardScope& scope, Deadline now) {
  CheckQueues& queues = QueuesOf(scope);
  while (!queues.unattended.empty()) Move(queues.unattended.begin()->second, &queues.checks, now);
}

void TransactionTimers::Move(std::uint64_t serial, CheckQueue* queue, Deadline due) {
  TransactionTimer& timer = timers_.at(serial);
  if (timer.queue != nullptr) timer.queue->erase({timer.due, serial});
  timer.queue = queue;
  timer.due = due;
  if (queue != nullptr) queue->emplace(due, serial);
}

}  // namespace escrow::core
