// `escrow-bench txn`. A transaction is a half, its reply, a commit and, unless that is one-way,
// its reply.
#pragma once

#include "tools/bench/measure/report.h"
#include "tools/bench/txn/options.h"

namespace escrow::bench {

Report RunTxn(const TxnOptions& options);

}  // namespace escrow::bench
