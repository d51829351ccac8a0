// The orders whose events have reached the consumer, and when.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <limits>
#include <mutex>
#include <unordered_map>

#include "absl/status/statusor.h"

namespace escrow::bench {

// Thread-safe.
class Arrivals {
 public:
  // By the order's number, in the clock that PostgreSQL reads too.
  using Times = std::unordered_map<std::int64_t, std::chrono::system_clock::time_point>;

  // An order that comes again keeps its first time.
  void Add(std::int64_t order);
  // For a relay or a consumer that cannot go on. OK changes nothing.
  void Note(const absl::Status& status);

  // Waits until `count` orders have come since the last call, and gives them. Fails after a
  // failure was noted, or once none has come for a long time.
  absl::StatusOr<Times> Take(std::size_t count);

 private:
  std::mutex mutex_;
  std::condition_variable done_;
  Times times_;
  std::size_t awaited_ = std::numeric_limits<std::size_t>::max();
  absl::Status failure_;
};

}  // namespace escrow::bench
