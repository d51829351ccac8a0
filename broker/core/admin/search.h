// Finding transactions, decided or not, by what the index knows of them.
#pragma once

#include "broker/core/admin/transactions.h"
#include "broker/core/sessions.h"
#include "broker/core/transactions/check_scheduler.h"

namespace escrow::core {

Refusal FindTransactions(History& history, TransactionViews& transaction_views,
                         const v1::FindTransactionsRequest& request, Call& call);
Refusal ListConflicts(History& history, TransactionViews& transaction_views,
                      const v1::ListConflictsRequest& request, Call& call);

}  // namespace escrow::core
