// When each undecided transaction is next checked or timed out, and who has been asked about it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "broker/core/state/transactions.h"
#include "broker/core/timers/deadline_queue.h"

namespace escrow::core {

// Transactions in order of when they are due, each named by its `serial`.
using CheckQueue = absl::btree_set<std::pair<Deadline, std::uint64_t>>;

// Of one GuardScope.
struct CheckQueues {
  CheckQueue checks;
  // The parked ones.
  CheckQueue probes;
  // Nobody who is known to answer for these is left to ask, so they are due as soon as a producer
  // connects.
  CheckQueue unattended;
  // Probes are rationed, and each answer that decides earns more.
  std::size_t probe_ration = 0;
  Deadline next_ration;
};

// Whom a transaction's checks have gone to.
struct CheckProgress {
  // Of the check that is under way: those who have had it, and whether it counts.
  std::vector<SessionId> asked;
  bool counted = false;
  // Who had the latest check first, and whether the next goes to the producer after that one.
  SessionId turn{};
  bool takes_turns = false;
  // The sender was silent, or said "unknown" though its work is not running.
  bool sender_cannot_tell = false;
  // With those that did not count.
  std::uint32_t checks_ended = 0;
};

struct TransactionTimer {
  // Kept by TransactionTimers. It is never due while a producer is being asked.
  Deadline due = kNever;
  CheckQueue* queue = nullptr;

  // Before the first check, the one to ask first.
  SessionId last_asked{};
  // Null until a producer is asked.
  std::unique_ptr<CheckProgress> progress;
};

class TransactionTimers {
 public:
  // For Apply(), while the state has the transaction.
  void Add(const Transaction& transaction);
  void Remove(const Transaction& transaction);

  // The result holds until a transaction is added.
  TransactionTimer& Of(const Transaction& transaction) { return timers_.at(transaction.serial); }
  const TransactionTimer& Of(const Transaction& transaction) const {
    return timers_.at(transaction.serial);
  }
  CheckQueues& QueuesOf(const GuardScope& scope) { return queues_.at(&scope); }
  const CheckQueues& QueuesOf(const GuardScope& scope) const { return queues_.at(&scope); }

  // Puts it in the queue of time-outs, checks or probes, or with kNever in none.
  void Schedule(const Transaction& transaction, Deadline due);
  // It is not parked, and is due at `due` or at the next WakeUnattended().
  void ScheduleUnattended(const Transaction& transaction, Deadline due);
  bool IsUnattended(const Transaction& transaction) const;
  void WakeUnattended(const GuardScope& scope, Deadline now);
  const CheckQueue& timeouts() const { return timeouts_; }

  // Unconfirmed rollbacks, by serial and by the end of their grace.
  DeadlineQueue<std::uint64_t> graces;
  // By serial, all who have said "roll back", sorted. They are not asked again.
  absl::flat_hash_map<std::uint64_t, std::vector<ClientId>> said_roll_back;
  // Checks in flight whose transactions have since been decided.
  std::vector<std::pair<SessionId, TransactionId>> moot_checks;

 private:
  void Move(std::uint64_t serial, CheckQueue* queue, Deadline due);

  absl::flat_hash_map<std::uint64_t, TransactionTimer> timers_;
  absl::node_hash_map<const GuardScope*, CheckQueues> queues_;
  CheckQueue timeouts_;
};

}  // namespace escrow::core
