// Finding transactions, decided or not, by what the index knows of them.
#pragma once

#include "broker/core/checking.h"

namespace escrow::core {

Refusal FindTransactions(Context& context, const Checking& checking,
                         const v1::FindTransactionsRequest& request, Call& call);
Refusal ListConflicts(Context& context, const Checking& checking,
                      const v1::ListConflictsRequest& request, Call& call);

}  // namespace escrow::core
