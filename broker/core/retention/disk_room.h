// How much of the disk the core needs to finish the work that it has taken.
#pragma once

#include <cstdint>

#include "broker/core/state/state.h"

namespace escrow::core {

// About what it takes to decide all that is undecided, and to deliver and acknowledge all that is
// owed, one at a time. It visits every subscription.
std::uint64_t BytesToDrain(const State& state);
// About the size of a checkpoint.
std::uint64_t BytesOfCheckpoint(const State& state);

}  // namespace escrow::core
