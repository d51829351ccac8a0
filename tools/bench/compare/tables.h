// The results as Markdown that also reads well on a terminal.
#pragma once

#include <string>

#include "tools/bench/compare/results.h"

namespace escrow::bench {

// To three significant digits, with commas: "1,230", "45.6".
std::string Rounded(double value);
// "8 x" or "400 MiB/s".
std::string TargetText(const Row& row);

std::string TargetsTable(const Comparison& comparison);
// Every contender's rate on every workload. Empty if none was run flat out.
std::string RatesTable(const Comparison& comparison);
// With the verdict below it.
std::string SoakTable(const Soaked& soak);

}  // namespace escrow::bench
