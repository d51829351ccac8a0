// Tells the reads of the log that are likely to wait for the disk from those that are not.
#pragma once

#include <cstdint>

#include "broker/runtime/ports.h"
#include "common/units.h"

namespace escrow::runtime {

constexpr Lane ReadLane(std::uint64_t bytes_from_end) {
  // How far back from the end of the log the page cache is trusted to reach.
  constexpr std::uint64_t kWarmBytes = 64 * kMiB;
  return bytes_from_end <= kWarmBytes ? Lane::kWarmRead : Lane::kColdRead;
}

}  // namespace escrow::runtime
