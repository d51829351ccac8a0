#include "broker/runtime/index/timeline.h"

#include <glog/logging.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <ranges>

#include "common/units.h"

namespace escrow::runtime {
namespace {

constexpr std::int64_t kToleranceMs = kClockTolerance.count();
constexpr std::size_t kMostPeriods = 1024;

// The part that holds `position`, or else the first.
const auto& PartAt(const auto& parts, LogPosition position) {
  return *std::prev(std::partition_point(std::next(parts.begin()), parts.end(),
                                         [&](const auto& part) { return part.from <= position; }));
}

}  // namespace

Timeline::Timeline(const storage::CommitLog& log, core::Moment now)
    : started_in_(log.tail().end), now_(now), started_at_ms_(now.wall_ms) {
  for (std::optional segment = log.SegmentAt(log.start()); segment;
       segment = log.SegmentAfter(segment->base)) {
    earlier_.push_back({.from = segment->base, .created_at_ms = segment->created_at_ms});
  }
  BoundEarlierSegments();
}

void Timeline::SetTime(core::Moment now, LogPosition written) {
  const std::int64_t step_ms = now.wall_ms - now_.wall_ms - (now.steady - now_.steady).count();
  now_ = now;
  if (std::abs(step_ms) <= kToleranceMs) return;
  LOG(WARNING) << "The wall clock has been set " << (step_ms < 0 ? "back" : "forward") << " by "
               << FormatDuration(core::Millis(std::abs(step_ms)));
  if (periods_.size() == kMostPeriods) periods_.erase(std::next(periods_.begin()));
  periods_.push_back({written, stepped_ms() + step_ms, step_ms < 0});
  started_at_ms_ += step_ms;
  BoundEarlierSegments();
}

void Timeline::BoundEarlierSegments() {
  std::int64_t earliest_ms = std::numeric_limits<std::int64_t>::min();
  for (EarlierSegment& segment : earlier_) {
    if (segment.created_at_ms <= started_at_ms_) {
      earliest_ms = std::max(earliest_ms, segment.created_at_ms);
    }
    segment.earliest_ms = earliest_ms;
  }
  std::int64_t latest_ms = started_at_ms_;
  for (EarlierSegment& segment : earlier_ | std::views::reverse) {
    segment.latest_ms = latest_ms;
    if (segment.created_at_ms == segment.earliest_ms) latest_ms = segment.created_at_ms;
  }
}

std::int64_t Timeline::TimeOfEarlier(LogPosition position, std::int64_t at_ms) const {
  const EarlierSegment& segment = PartAt(earlier_, position);
  // Retention has written forward what is from before the first segment.
  const bool is_early = position >= segment.from && at_ms + kToleranceMs < segment.earliest_ms;
  return is_early || at_ms - kToleranceMs > segment.latest_ms ? segment.latest_ms : at_ms;
}

core::Millis Timeline::AgeOf(LogPosition position, std::int64_t at_ms) const {
  if (!IsOfEarlierRun(position)) return core::Millis(NowAt(position) - at_ms);
  // Either the clock was right at the start, or it is now.
  const std::int64_t then_ms =
      TimeOfEarlier(position, at_ms) + std::max<std::int64_t>(stepped_ms(), 0);
  return core::Millis(now_.wall_ms - std::min(then_ms, started_at_ms_));
}

std::int64_t Timeline::TimeOf(LogPosition position, std::int64_t at_ms) const {
  if (IsOfEarlierRun(position)) return TimeOfEarlier(position, at_ms);
  const Period& period = PartAt(periods_, position);
  const std::int64_t since_ms = stepped_ms() - period.stepped_ms;
  const bool was_behind = period.after_step_back && period.stepped_ms < -kToleranceMs;
  return since_ms < 0 || was_behind ? at_ms + since_ms : at_ms;
}

std::int64_t Timeline::NowAt(LogPosition position) const {
  return now_.wall_ms - (stepped_ms() - PartAt(periods_, position).stepped_ms);
}

}  // namespace escrow::runtime
