// Closed-loop load through the producer SDK.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>

#include "absl/status/statusor.h"
#include "escrow/producer.h"
#include "tools/bench/measure/histogram.h"
#include "tools/bench/measure/run.h"

namespace escrow::bench {

enum class Action : std::uint8_t { kSend, kPrepareAndAbandon, kPrepareAndCommit };

struct Load {
  Action action = Action::kPrepareAndCommit;
  // Makes the message of each action; they are numbered from 0.
  std::function<Message(std::uint64_t)> message;
  // Over all producers.
  std::uint32_t in_flight = 256;
  // It ends with the first of these.
  std::uint64_t count = std::numeric_limits<std::uint64_t>::max();
  std::chrono::milliseconds duration = std::chrono::days(365);
  std::function<bool()> is_over = [] { return false; };
};

struct Outcome {
  double per_second() const { return static_cast<double>(done) / seconds; }
  double LatencyMs(double fraction) const {
    return std::chrono::duration<double, std::milli>(latencies.Percentile(fraction)).count();
  }

  std::uint64_t done = 0;
  // For lack of storage. Any other error fails the load.
  std::uint64_t refused = 0;
  double seconds = 0;
  Histogram latencies;
};

// Each producer keeps its share of `in_flight` going, and does at least that many if `count`
// allows.
absl::StatusOr<Outcome> Apply(const Load& load, std::span<Producer> producers);

inline absl::StatusOr<Outcome> Apply(const Load& load, Producer& producer) {
  return Apply(load, {&producer, 1});
}

inline double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace escrow::bench
