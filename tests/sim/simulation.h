// One run: a storm of faults under load, and then a calm in which everything has to settle.
#pragma once

#include <cstdint>
#include <ostream>

#include "tests/sim/world.h"

namespace escrow::sim {

// The same seed gives the same run. With `trace`, every command, reply and fault is written there.
Report Simulate(std::uint64_t seed, int nodes, std::ostream* trace = nullptr);

}  // namespace escrow::sim
