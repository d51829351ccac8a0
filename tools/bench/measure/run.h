// What all scenarios share: the clock, the first failure, Ctrl-C and the progress line.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace escrow::bench {

using Clock = std::chrono::steady_clock;

// From now on the first SIGINT, SIGTERM or SIGHUP lets what is in flight finish; a second ends the
// process.
void CatchInterrupts();
bool WasInterrupted();

// Runs `step`, which gives a Status or StatusOr. What the launcher throws becomes its error.
template <typename Step>
auto CatchAsStatus(Step step) -> decltype(step()) {
  try {
    return step();
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

// Random, so that nothing on the way gains by compressing it.
std::string RandomBody(std::size_t size);

// A closed loop: each of a fixed number of chains starts an operation when its last one ends.
// Thread-safe.
class Run {
 public:
  // The clock starts now.
  Run(std::chrono::milliseconds duration, std::uint32_t chains);

  // False once the time is up, an operation has failed, or one of those signals has come.
  bool ShouldGoOn(Clock::time_point now) const;
  void CountOne() { done_.fetch_add(1, std::memory_order_relaxed); }
  // For operations that were counted before their outcome was known.
  void Retract(std::uint64_t count) { done_ -= count; }
  // Keeps the first failure.
  void Note(const absl::Status& status);
  // For a chain that has not ended, to fork another.
  void AddChain();
  void EndChain(const absl::Status& status);

  // Waits for every chain to end, with a progress line if standard error is a terminal.
  // Gives the first failure.
  absl::Status Await(std::string_view counted);

  std::uint64_t done() const { return done_; }
  bool has_failed() const { return failed_; }
  Clock::time_point started_at() const { return started_at_; }
  Clock::time_point stop_at() const { return stop_at_; }
  // From the start until the last chain ended. For use after `Await`.
  std::chrono::duration<double> elapsed() const { return ended_at_ - started_at_; }

 private:
  const Clock::time_point started_at_;
  const Clock::time_point stop_at_;
  std::atomic<std::uint64_t> done_ = 0;
  std::atomic<bool> failed_ = false;

  std::mutex mutex_;
  std::condition_variable all_ended_;
  std::uint32_t chains_;
  Clock::time_point ended_at_;
  absl::Status first_failure_;
};

}  // namespace escrow::bench
