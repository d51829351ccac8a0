// What operators see of transactions, and why each one waits.
#pragma once

#include "broker/core/checking.h"
#include "broker/core/context.h"

namespace escrow::core {

// Without placements. Gives only the id of one that is not known.
Refusal DescribeTransaction(Context& context, const Checking& checking, TransactionId id,
                            v1::TransactionInfo& info);

Refusal ListTransactions(Context& context, const Checking& checking,
                         const v1::ListTransactionsRequest& request, Call& call);
Refusal GetTransaction(Context& context, const Checking& checking,
                       const v1::GetTransactionRequest& request, Call& call);

}  // namespace escrow::core
