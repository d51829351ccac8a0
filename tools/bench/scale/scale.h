// `escrow-bench scale`: large loads, each on a broker of its own.
#pragma once

#include <string>
#include <vector>

#include "tools/bench/measure/report.h"
#include "tools/bench/scale/options.h"

namespace escrow::bench {

std::vector<std::string> ScenarioNames();

// Names each figure "scenario.figure". Stops at the first scenario whose counts do not add up.
Report RunScale(const ScaleOptions& options);

}  // namespace escrow::bench
