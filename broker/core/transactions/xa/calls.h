// The rules for XA: a prepared branch is decided by its transaction manager, however long that
// takes.
#pragma once

#include "broker/core/sessions.h"
#include "broker/core/transactions/decide.h"
#include "broker/core/transactions/stage.h"
#include "broker/core/transactions/xa/outcomes.h"
#include "broker/core/writer.h"

namespace escrow::core {

class XaCalls {
 public:
  XaCalls(const State& state, Writer& writer, const Config& config, const Moment& now,
          const Timers& timers, Decider& decider, Stager& stager, BranchOutcomes& branch_outcomes)
      : state_(state),
        writer_(writer),
        config_(config),
        now_(now),
        timers_(timers),
        decider_(decider),
        stager_(stager),
        branch_outcomes_(branch_outcomes) {}

  Refusal CallXa(const v1::XaRequest& request, Call& call);
  Refusal WorkInBranch(v1::XaWorkRequest& request, Call& call);

 private:
  class OnBranch;

  const State& state_;
  Writer& writer_;
  const Config& config_;
  const Moment& now_;
  const Timers& timers_;
  Decider& decider_;
  Stager& stager_;
  BranchOutcomes& branch_outcomes_;
};

}  // namespace escrow::core
