// The results as Markdown that also reads well on a terminal.
#pragma once

#include <string>

#include "tools/bench/compare/results.h"

namespace escrow::bench {

// To three significant digits, with commas: "1,230", "45.6".
std::string Rounded(double value);
// The rates of the workloads that run flat out, and the latencies of those at a fixed rate.
std::string ComparisonTables(const Comparison& comparison);
// The guard beside the outboxes, with a line for each figure of each row.
std::string OrdersTable(const Comparison& comparison);
std::string SoakTable(const SoakResult& soak);

}  // namespace escrow::bench
