// The model's sense of order.
#pragma once

#include <cstdint>
#include <limits>

#include "broker/core/base/time.h"
#include "escrow/v1/broker.pb.h"

namespace escrow::sim {

// Counts what goes into and comes out of the broker. Replies may overtake each other, so a fact
// binds only the commands that were executed after the broker revealed it.
using Stamp = std::uint64_t;
inline constexpr Stamp kNotYet = std::numeric_limits<Stamp>::max();

struct Execution {
  v1::Command command;
  Stamp stamp = 0;
  // It is the first try of a send or prepare, and the disk has been short for a while.
  bool must_be_refused = false;
  // How far the clock had travelled.
  core::Millis travel{};
};

}  // namespace escrow::sim
