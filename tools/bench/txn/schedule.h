// The open loop of `--rate`: operations are due at fixed times, however the earlier ones fare.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "tools/bench/measure/run.h"

namespace escrow::bench {

class Schedule {
 public:
  // What falls due within one of these is started together, so that the load stays cheap.
  static constexpr std::chrono::microseconds kTick{200};
  // The run fails once an operation has waited this long for room.
  static constexpr std::chrono::seconds kLongestWait{10};

  // With `room` operations under way, further ones are held back. They keep their due times.
  Schedule(std::uint32_t per_second, std::uint32_t room) : per_second_(per_second), room_(room) {}

  // Calls `begin` with the due time of each operation that falls due before the run is over or
  // interrupted, and returns once all have ended.
  absl::Status Play(const Run& run, absl::FunctionRef<void(Clock::time_point)> begin);
  // For each operation that was begun. Thread-safe.
  void EndOne() { under_way_.fetch_sub(1, std::memory_order_release); }

  // How many fell due while there was no room. For use after `Play`.
  std::uint64_t held_back() const { return held_back_; }

 private:
  Clock::duration DueAfter(std::uint64_t number) const;

  const std::uint32_t per_second_;
  const std::uint32_t room_;
  std::atomic<std::uint32_t> under_way_ = 0;
  std::uint64_t held_back_ = 0;
};

}  // namespace escrow::bench
