#include "tools/bench/txn/schedule.h"

#include <algorithm>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/units.h"

namespace escrow::bench {

Clock::duration Schedule::DueAfter(std::uint64_t number) const {
  return std::chrono::seconds(number / per_second_) +
         std::chrono::nanoseconds(number % per_second_ * std::nano::den / per_second_);
}

absl::Status Schedule::Play(const Run& run, absl::FunctionRef<void(Clock::time_point)> begin) {
  constexpr std::chrono::milliseconds kLongestSleep(50);
  absl::Status status;
  Clock::time_point stop_at = run.stop_at();
  Clock::time_point full_at = Clock::time_point::min();
  std::uint64_t begun = 0;
  for (Clock::time_point due = run.started_at(); due < stop_at && !run.has_failed();) {
    const Clock::time_point now = Clock::now();
    if (WasInterrupted()) stop_at = std::min(stop_at, now);
    if (due > now) {
      std::this_thread::sleep_for(std::clamp<Clock::duration>(due - now, kTick, kLongestSleep));
    } else if (under_way_ < room_) {
      if (due <= full_at) ++held_back_;
      ++under_way_;
      begin(due);
      due = run.started_at() + DueAfter(++begun);
    } else if (now - due < kLongestWait) {
      full_at = now;
      std::this_thread::sleep_for(kTick);
    } else {
      status = absl::DeadlineExceededError(absl::StrCat(
          "the load fell ", FormatDuration(kLongestWait), " behind its schedule; lower --rate"));
      break;
    }
  }
  // The last transaction's share of the schedule counts too, or a low rate would seem higher.
  while (under_way_ > 0 || (status.ok() && run.ShouldGoOn(Clock::now()))) {
    std::this_thread::sleep_for(kTick);
  }
  return status;
}

}  // namespace escrow::bench
