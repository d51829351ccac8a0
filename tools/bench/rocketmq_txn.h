// `escrow-bench txn --protocol rocketmq`: two unary calls a transaction, as RocketMQ's clients
// make.
#pragma once

#include <cstdint>

#include "tools/bench/histogram.h"
#include "tools/bench/ledger.h"
#include "tools/bench/run.h"
#include "tools/bench/txn.h"

namespace escrow::bench {

struct Tally {
  absl::Status status;
  Histogram latencies;
  // Commits that were never confirmed.
  std::uint64_t unknown = 0;
};

// Drives the run's chains to their end. `ledger` may be null.
Tally DriveRocketMq(const TxnOptions& options, Run& run, Ledger* ledger);

}  // namespace escrow::bench
