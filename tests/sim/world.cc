#include "tests/sim/world.h"

#include "storage/coding.h"

namespace escrow::sim {
namespace {

constexpr std::uint64_t kMaxEventsPerRun = 2'000'000;

}  // namespace

void World::After(Millis delay, Event event) {
  if (free_slots_.empty()) {
    free_slots_.push_back(events_.size());
    events_.emplace_back();
  }
  agenda_.push({.at = now_ + delay, .rank = ++scheduled_, .slot = free_slots_.back()});
  events_[free_slots_.back()] = std::move(event);
  free_slots_.pop_back();
}

void World::RunFor(Millis duration) {
  const Millis end = now_ + duration;
  while (!has_failed() && !agenda_.empty() && agenda_.top().at <= end) {
    const Due due = agenda_.top();
    agenda_.pop();
    now_ = due.at;
    Event event = std::move(events_[due.slot]);
    free_slots_.push_back(due.slot);
    event();
    Require(scheduled_ < kMaxEventsPerRun, "something goes round without end");
  }
  now_ = end;
}

core::Moment World::moment() const {
  return {.wall_ms = (kWallClockAtStart + now_ + slept_ + wall_skew_).count(),
          .steady = core::Deadline(1h + now_ + slept_)};
}

void World::SetWallClockBy(Millis change) {
  wall_skew_ += change;
  NoteJump(change);
}

void World::Leap(Millis duration) {
  slept_ += duration;
  jumped_ += duration;
}

void World::Fail(const std::string& complaint) {
  if (has_failed()) return;
  Trace("FAILURE: ", complaint);
  report_.failure = absl::StrCat("at ", now_.count(), " ms: ", complaint);
}

void World::Count(std::string_view what) {
  ++report_.tally[what];
  Trace("* ", absl::string_view(what.data(), what.size()));
}

void World::Digest(absl::string_view bytes) {
  report_.digest =
      storage::Crc32c(report_.digest + static_cast<std::uint32_t>(now_.count()), bytes);
}

}  // namespace escrow::sim
