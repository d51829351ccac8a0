// One run: a storm of faults under load, and then a calm in which everything has to settle.
#pragma once

#include <cstdint>

#include "tests/sim/world.h"

namespace escrow::sim {

// The same seed gives the same run.
Report Simulate(std::uint64_t seed, const RunOptions& options);

}  // namespace escrow::sim
