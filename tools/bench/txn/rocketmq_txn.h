// `escrow-bench txn --protocol rocketmq`: two unary calls a transaction, as RocketMQ's clients
// make.
#pragma once

#include "tools/bench/measure/run.h"
#include "tools/bench/txn/ledger.h"
#include "tools/bench/txn/load_result.h"
#include "tools/bench/txn/options.h"

namespace escrow::bench {

// Drives the run's chains to their end. `ledger` may be null.
LoadResult DriveRocketMq(const TxnOptions& options, Run& run, Ledger* ledger);

}  // namespace escrow::bench
