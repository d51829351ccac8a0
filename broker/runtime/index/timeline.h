// Tells how old a place in the log is, though the wall clock was wrong for a while.
#pragma once

#include <cstdint>
#include <vector>

#include "broker/core/base/time.h"
#include "storage/log/commit_log.h"

namespace escrow::runtime {

// A smaller error does no lasting harm, and the clocks of a cluster's nodes may differ by it.
inline constexpr core::Millis kClockTolerance = std::chrono::minutes(1);

// While the broker runs, it sees each step of the wall clock against the steady one, and corrects
// for it. Of earlier runs it knows only that the log is in the order of time: a time that is out of
// that order, or in the future, counts as the latest that it can have been.
class Timeline {
 public:
  Timeline(const storage::CommitLog& log, core::Moment now);

  // `written` is the end of what has been written by then.
  void SetTime(core::Moment now, LogPosition written);

  // Of what was written at `position` with this time on it. In doubt, it is the younger age.
  core::Millis AgeOf(LogPosition position, std::int64_t at_ms) const;
  // The same by the present clock, which keeps times in order. A step forward leaves earlier times
  // alone unless it undoes a step back, since the machine may just have slept.
  std::int64_t TimeOf(LogPosition position, std::int64_t at_ms) const;
  // The present time, by the clock that `position` was written with.
  std::int64_t NowAt(LogPosition position) const;
  // Since this run began, by the clock of AgeOf(). All that earlier runs wrote is at least as old.
  core::Millis Uptime() const { return core::Millis(now_.wall_ms - started_at_ms_); }

 private:
  // A part of the log that this run wrote between two steps.
  struct Period {
    LogPosition from{};
    // The sum of the steps before it.
    std::int64_t stepped_ms = 0;
    bool after_step_back = false;
  };

  struct EarlierSegment {
    LogPosition from{};
    std::int64_t created_at_ms = 0;
    // The times that it can hold.
    std::int64_t earliest_ms = 0;
    std::int64_t latest_ms = 0;
  };

  void BoundEarlierSegments();
  std::int64_t TimeOfEarlier(LogPosition position, std::int64_t at_ms) const;
  // The last segment may be empty.
  bool IsOfEarlierRun(LogPosition position) const {
    return position < started_in_ || position == earlier_.back().from;
  }
  std::int64_t stepped_ms() const { return periods_.back().stepped_ms; }

  const LogPosition started_in_;
  core::Moment now_;
  // By the present clock.
  std::int64_t started_at_ms_;
  std::vector<EarlierSegment> earlier_;
  std::vector<Period> periods_{Period{}};
};

}  // namespace escrow::runtime
