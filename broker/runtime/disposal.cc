#include "broker/runtime/disposal.h"

#include <memory>

namespace escrow::runtime {

bool IsSweepDue(LogPosition swept, LogPosition dropped, LogPosition indexed) {
  constexpr std::uint64_t kLogPerSweptByte = 4;
  return (dropped - swept) * kLogPerSweptByte > indexed - dropped;
}

void Disposal::Hold(LogPosition position, core::Deadline until) {
  held_from_ = position;
  held_until_ = until;
}

void Disposal::Step(LogPosition checkpoint, bool disk_is_short, core::Deadline now) {
  if (now >= held_until_) held_from_.reset();
  if (busy_) return;
  const storage::IndexMark& stored = index_.stored();
  LogPosition floor = dropped_;
  for (; !trims_.empty(); trims_.pop_front()) {
    const Trim& trim = trims_.front();
    if (trim.floor > checkpoint || trim.floor > held_from_.value_or(trim.floor)) break;
    if (trim.floor > stored.checkpoint || trim.written > stored.covered) {
      index_.Hurry();
      break;
    }
    floor = trim.floor;
  }
  if (floor > dropped_) return Drop(floor, !disk_is_short);
  if (!cursor_ && IsSweepDue(swept_, dropped_, stored.covered)) {
    swept_ = dropped_;
    cursor_.emplace();
  }
  if (cursor_) Sweep();
}

void Disposal::Drop(LogPosition floor, bool may_recycle) {
  busy_ = true;
  dropped_ = floor;
  auto result = std::make_shared<absl::Status>();
  executor_.Submit({.lane = Lane::kIndex,
                    .work = [=, this] { *result = log_.DropBefore(floor, may_recycle); },
                    .then =
                        [this, result] {
                          log_failure_ = *result;
                          busy_ = !result->ok();
                        }});
}

void Disposal::Sweep() {
  busy_ = true;
  auto next = std::make_shared<absl::StatusOr<std::string>>();
  executor_.Submit(
      {.lane = Lane::kIndex,
       .work = [=,
                this] { *next = storage::SweepIndex(store_, *cursor_, swept_, kRowsPerSweepJob); },
       .then =
           [this, next] {
             index_failure_ = next->status();
             if (!next->ok()) return;
             busy_ = false;
             cursor_ = (*next)->empty() ? std::nullopt : std::optional(**next);
           }});
}

}  // namespace escrow::runtime
