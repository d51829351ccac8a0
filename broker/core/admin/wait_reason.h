// Why undecided transactions wait.
#pragma once

#include <string>

#include "broker/core/sessions.h"
#include "broker/core/transactions/check_scheduler.h"
#include "broker/core/transactions/checkers.h"

namespace escrow::core {

class WaitReasons {
 public:
  WaitReasons(const State& state, const Config& config, const Moment& now, const Timers& timers,
              const Checkers& checkers)
      : state_(state), config_(config), now_(now), timers_(timers), checkers_(checkers) {}

  v1::WaitReason ReasonOf(const Transaction& transaction) const;
  std::string Explain(const Transaction& transaction) const;
  bool IsPaused(const Transaction& transaction) const;
  Refusal CountTransactions(const v1::CountTransactionsRequest& request, Call& call) const;

 private:
  std::string ExplainNobody(const Transaction& transaction) const;

  const State& state_;
  const Config& config_;
  const Moment& now_;
  const Timers& timers_;
  const Checkers& checkers_;
};

}  // namespace escrow::core
