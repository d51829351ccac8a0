// The settings of `escrow-bench scale`.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "common/units.h"

namespace escrow::bench {

struct ScaleOptions {
  // Empty means all.
  std::vector<std::string> scenarios;
  // Empty means the system's temporary directory.
  std::string directory;
  std::vector<std::string> broker_flags;

  std::uint32_t pending = 1'000'000;
  std::uint32_t parked = 200'000;
  std::uint32_t topics = 10'000;
  std::uint32_t connections = 1000;
  std::uint64_t size = kKiB;
  std::uint64_t large_size = 4 * kMiB;
  std::uint64_t backlog = 10'000'000'000;
  std::uint64_t retention_size = kGiB;
  std::chrono::milliseconds duration = std::chrono::seconds(5);
};

}  // namespace escrow::bench
