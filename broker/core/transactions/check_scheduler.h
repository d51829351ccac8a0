// The rules for check-backs: when to ask about an undecided transaction, and how often.
//
// A *check* is one step of a transaction's back-off. If the producer that gets it is silent,
// leaves, or cannot confirm a rollback, the same check is passed on to another; see checkers.h for
// whom.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "absl/container/btree_set.h"
#include "broker/core/sessions.h"
#include "broker/core/transactions/check_policy.h"
#include "broker/core/transactions/checkers.h"
#include "broker/core/transactions/decide.h"
#include "broker/core/transactions/rollback_grace.h"
#include "broker/core/writer.h"

namespace escrow::core {

class CheckScheduler {
 public:
  CheckScheduler(const State& state, Writer& writer, History& history, const Config& config,
                 const Moment& now, Timers& timers, Sessions& sessions, Decider& decider,
                 Checkers& checkers, RollbackGrace& grace)
      : state_(state),
        writer_(writer),
        history_(history),
        config_(config),
        now_(now),
        timers_(timers),
        sessions_(sessions),
        decider_(decider),
        checkers_(checkers),
        grace_(grace) {}

  // The broker has recovered, and producers are about to connect.
  void Start() { started_ = now_.steady; }
  // The session has registered, or changed what it offers to answer for.
  void OnRegistered(SessionId session, const v1::RegisterRequest& request);
  void OnSessionClosed(SessionId session);

  // Forgets every checker and every check, without holding that against any transaction.
  void Stop();

  // `client` has said "roll back", which does not decide the transaction.
  void TakeUnconfirmedRollback(const Transaction& transaction, ClientId client, SessionId session);
  // The session's check has not decided the transaction.
  void EndUndecided(SessionId session, TransactionId id, const std::string& detail, bool pass_on);
  Refusal CheckNow(const v1::CheckNowRequest& request, Call& call);
  // The check for `session` could not be made, because one of its messages cannot be read.
  void OnUnreadable(SessionId session, TransactionId id, const absl::Status& cause);

  // Frees the checkers that were asked about transactions which others have decided.
  void ForgetMootChecks();

  // While set, no check is recorded or counted, so that an outage cannot use up the disk's reserve.
  void SpareTheDisk(bool spare) { spare_the_disk_ = spare; }

  // Ends the checks that have timed out, and starts those that are due.
  void Run();
  // When Run() next has something to do.
  Deadline NextDue();

 private:
  struct Due {
    Deadline at = kNever;
    const Transaction* transaction = nullptr;
    // Null if nobody is to be asked this time.
    Checker* checker = nullptr;
  };

  // The first of the queue. It is never due while it has to wait for a producer.
  Due FirstOf(const CheckerGroup& checker_group, const CheckQueue& queue) const;
  Due NextOf(const CheckerGroup& checker_group) const;
  void RenewRations(const CheckerGroup& checker_group);
  void Serve(const Due& due);
  // Until then the sender may come back, and say that its local work is still running.
  Deadline EndOfWaitForSender(const Transaction& transaction) const;
  void Ask(Checker& checker, const Transaction& transaction);

  std::optional<InFlightCheck> TakeInFlight(SessionId session, TransactionId id);
  void EarnProbes(const std::string& group, const GuardId& guard);

  void RecordUnknown(const Transaction& transaction, SessionId session, const std::string& detail);
  void PassOnOrEnd(const Transaction& transaction, bool pass_on);
  void EndCheck(const Transaction& transaction);
  void Exhaust(const Transaction& transaction, const CheckPolicy& policy);
  Millis TimeoutOf(const Checker& checker) const;
  TransactionTimer& TimerOf(const Transaction& transaction) {
    return timers_.transactions.Of(transaction);
  }

  const State& state_;
  Writer& writer_;
  History& history_;
  const Config& config_;
  const Moment& now_;
  Timers& timers_;
  Sessions& sessions_;
  Decider& decider_;
  Checkers& checkers_;
  RollbackGrace& grace_;

  Deadline started_;
  bool spare_the_disk_ = false;
  absl::btree_set<std::tuple<Deadline, SessionId, TransactionId>> timeouts_;
};

}  // namespace escrow::core
