// What the load of any protocol gives back.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "tools/bench/measure/histogram.h"

namespace escrow::bench {

struct LoadResult {
  absl::Status status;
  Histogram latencies;
  // Commits that were never confirmed.
  std::uint64_t unknown = 0;
};

}  // namespace escrow::bench
