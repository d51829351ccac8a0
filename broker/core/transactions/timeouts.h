// What becomes of work that is not prepared when its owner goes silent.
#pragma once

#include "broker/core/transactions/decide.h"
#include "broker/core/transactions/xa/outcomes.h"

namespace escrow::core {

class Timeouts {
 public:
  Timeouts(const State& state, const Moment& now, Timers& timers, Decider& decider,
           BranchOutcomes& branch_outcomes)
      : state_(state),
        now_(now),
        timers_(timers),
        decider_(decider),
        branch_outcomes_(branch_outcomes) {}

  // Rolls back some of the open transactions whose time is up, and drops old rollback-only
  // branches.
  void AbortOverdue();
  Deadline NextAbort() const;

  // The producer's stream has ended: rolls back what it has open, and has its guarded halves
  // checked.
  void AbandonWork(ProducerId producer);

  // The log has lost its end, and with it perhaps some of the work of the branches that are not
  // prepared. A session that lives on would commit the rest as if it were all, so they are rolled
  // back.
  void AbandonRewoundBranches();

 private:
  const State& state_;
  const Moment& now_;
  Timers& timers_;
  Decider& decider_;
  BranchOutcomes& branch_outcomes_;
};

}  // namespace escrow::core
