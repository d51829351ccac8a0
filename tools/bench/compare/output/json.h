// The results for scripts.
#pragma once

#include <string>

#include "tools/bench/compare/results.h"

namespace escrow::bench {

// One object on one line, with every figure of every round.
std::string ToJson(const Results& results);

}  // namespace escrow::bench
