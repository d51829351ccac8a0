// The rates as an SVG picture, in colours that read on a light page and on a dark one.
#pragma once

#include <string>

#include "tools/bench/compare/results.h"

namespace escrow::bench {

std::string Chart(const Comparison& comparison);

}  // namespace escrow::bench
