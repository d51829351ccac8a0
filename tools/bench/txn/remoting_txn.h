// `escrow-bench txn --protocol remoting`: a half, its reply and a one-way commit, as RocketMQ's
// classic clients send them.
#pragma once

#include "tools/bench/measure/run.h"
#include "tools/bench/txn/ledger.h"
#include "tools/bench/txn/load_result.h"
#include "tools/bench/txn/options.h"

namespace escrow::bench {

// Is the run's one chain. No commit gets a reply, so it ends only when the topic has grown by all
// of them, and those that it has not grown by are unknown. `ledger` may be null.
LoadResult DriveRemoting(const TxnOptions& options, Run& run, Ledger* ledger);

}  // namespace escrow::bench
