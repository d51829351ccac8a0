// What operators see of transactions, and why each one waits.
#pragma once

#include "broker/core/admin/wait_reason.h"
#include "broker/core/sessions.h"
#include "broker/core/transactions/check_scheduler.h"
#include "broker/core/transactions/checkers.h"

namespace escrow::core {

class TransactionViews {
 public:
  TransactionViews(const State& state, History& history, const Moment& now, const Timers& timers,
                   const Sessions& sessions, const Checkers& checkers,
                   const WaitReasons& wait_reasons)
      : state_(state),
        history_(history),
        now_(now),
        timers_(timers),
        sessions_(sessions),
        checkers_(checkers),
        wait_reasons_(wait_reasons) {}

  // Without placements. Gives only the id of one that is not known.
  Refusal DescribeTransaction(TransactionId id, v1::TransactionInfo& info);

  Refusal ListTransactions(const v1::ListTransactionsRequest& request, Call& call);
  Refusal GetTransaction(const v1::GetTransactionRequest& request, Call& call);

 private:
  void DescribeUndecided(const Transaction& transaction, v1::TransactionInfo& info);

  const State& state_;
  History& history_;
  const Moment& now_;
  const Timers& timers_;
  const Sessions& sessions_;
  const Checkers& checkers_;
  const WaitReasons& wait_reasons_;
};

}  // namespace escrow::core
