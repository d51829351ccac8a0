// Time, as the core is told it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace escrow::core {

using Millis = std::chrono::milliseconds;

// A point on a clock that never jumps. It means nothing after a restart.
using Deadline = std::chrono::time_point<std::chrono::steady_clock, Millis>;
inline constexpr Deadline kNever = Deadline::max();

// Records carry the wall clock. Waiting uses the steady one, so a jump neither fires nor stalls it.
struct Moment {
  std::int64_t wall_ms = 0;
  Deadline steady;

  // The end of a wait that began at `began_at_ms`, perhaps before a restart.
  Deadline EndOf(std::int64_t began_at_ms, std::uint32_t wait_ms) const {
    return steady + Millis(wait_ms - std::clamp<std::int64_t>(wall_ms - began_at_ms, 0, wait_ms));
  }

  std::uint32_t MillisUntil(Deadline deadline) const {
    return static_cast<std::uint32_t>((std::max(deadline, steady) - steady).count());
  }
};

constexpr std::uint32_t ToMillis(Millis duration) {
  return static_cast<std::uint32_t>(duration.count());
}

}  // namespace escrow::core
