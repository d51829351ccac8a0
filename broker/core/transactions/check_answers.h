// What producers say of undecided transactions, asked or unasked, and what that shows of them as
// checkers.
#pragma once

#include "broker/core/sessions.h"
#include "broker/core/transactions/check_scheduler.h"
#include "broker/core/transactions/checkers.h"
#include "broker/core/transactions/decide.h"
#include "broker/core/transactions/rollback_grace.h"

namespace escrow::core {

class CheckAnswers {
 public:
  CheckAnswers(const State& state, Timers& timers, Decider& decider, Checkers& checkers,
               RollbackGrace& grace, CheckScheduler& checks)
      : state_(state),
        timers_(timers),
        decider_(decider),
        checkers_(checkers),
        grace_(grace),
        checks_(checks) {}

  // Only a client with a check callback sends halves.
  void OnPrepare(const v1::PrepareRequest& request);
  Refusal Answer(const v1::AnswerRequest& request, Call& call);
  // A decision may be an answer too.
  Refusal Decide(const v1::DecideRequest& request, Call& call);

 private:
  // Gives whether it was taken as an unconfirmed rollback.
  bool OnDecision(const Transaction& transaction, const v1::DecideRequest& request,
                  SessionId session);

  const State& state_;
  Timers& timers_;
  Decider& decider_;
  Checkers& checkers_;
  RollbackGrace& grace_;
  CheckScheduler& checks_;
};

}  // namespace escrow::core
