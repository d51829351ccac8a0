#include "broker/runtime/retention/segment_deleter.h"

#include <glog/logging.h>

#include <memory>

namespace escrow::runtime {

bool IsSweepDue(LogPosition swept, LogPosition dropped, LogPosition indexed) {
  constexpr std::uint64_t kLogPerSweptByte = 4;
  return (dropped - swept) * kLogPerSweptByte > indexed - dropped;
}

void SegmentDeleter::Hold(LogPosition position, core::Deadline until) {
  held_from_ = position;
  held_until_ = until;
}

void SegmentDeleter::Step(const GroupCommit& commits, LogPosition checkpoint, bool disk_is_short,
                          core::Deadline now) {
  if (now >= held_until_) held_from_.reset();
  if (retry_at_ && now >= *retry_at_) retry_at_.reset();
  if (busy_) return;
  const LogPosition floor = TakeDueTrims(commits, checkpoint);
  if (floor > dropped_ || (owes_drop_ && !retry_at_)) return Drop(floor, !disk_is_short, now);
  if (retry_at_) return;
  if (!cursor_ && IsSweepDue(swept_, dropped_, std::max(dropped_, index_.stored().covered))) {
    swept_ = dropped_;
    cursor_.emplace();
  }
  if (cursor_) return Sweep(now);
  if (disk_is_short && has_swept_) Compact(now);
}

LogPosition SegmentDeleter::TakeDueTrims(const GroupCommit& commits, LogPosition checkpoint) {
  for (Trim& trim : trims_) {
    if (trim.floor > checkpoint) break;
    if (!trim.checkpointed) trim.checkpointed = commits.written();
  }
  const storage::IndexMark& stored = index_.stored();
  LogPosition floor = dropped_;
  for (; !trims_.empty(); trims_.pop_front()) {
    const Trim& trim = trims_.front();
    if (!trim.checkpointed || trim.floor > held_from_.value_or(trim.floor)) break;
    // An effect that still waits names bodies by where they were before they were moved.
    if (commits.released() < trim.written) break;
    // Waiting for the index spares a restart its rebuilding, but must not keep the disk full.
    const bool is_indexed = trim.floor <= stored.checkpoint && trim.written <= stored.covered;
    if (!is_indexed && !(index_.lacks_room() && *trim.checkpointed <= commits.committed())) {
      index_.FlushSoon();
      break;
    }
    floor = trim.floor;
  }
  return floor;
}

void SegmentDeleter::Drop(LogPosition floor, bool may_recycle, core::Deadline now) {
  busy_ = true;
  dropped_ = floor;
  auto result = std::make_shared<absl::Status>();
  executor_.Submit({.lane = Lane::kIndex,
                    .work = [=, this] { *result = log_.DropBefore(floor, may_recycle); },
                    .then =
                        [=, this] {
                          owes_drop_ = absl::IsResourceExhausted(*result);
                          if (owes_drop_) {
                            LOG_EVERY_T(WARNING, 60)
                                << "Retention has to wait: " << result->message();
                            retry_at_ = now + kRetryDelayWithoutRoom;
                          } else {
                            log_failure_ = *result;
                          }
                          busy_ = !log_failure_.ok();
                        }});
}

void SegmentDeleter::Sweep(core::Deadline now) {
  busy_ = true;
  auto next = std::make_shared<absl::StatusOr<std::string>>();
  executor_.Submit(
      {.lane = Lane::kIndex,
       .work = [=,
                this] { *next = storage::SweepIndex(store_, *cursor_, swept_, kRowsPerSweepJob); },
       .then =
           [=, this] {
             if (!OnStoreChanged(next->status(), now)) return;
             has_swept_ = true;
             cursor_ = (*next)->empty() ? std::nullopt : std::optional(**next);
           }});
}

// Left to itself, the store frees the space of swept rows only as new ones push them down.
void SegmentDeleter::Compact(core::Deadline now) {
  busy_ = true;
  auto result = std::make_shared<absl::Status>();
  executor_.Submit({.lane = Lane::kIndex,
                    .work = [=, this] { *result = store_.Compact(); },
                    .then = [=, this] { has_swept_ = !OnStoreChanged(*result, now); }});
}

bool SegmentDeleter::OnStoreChanged(const absl::Status& result, core::Deadline began) {
  if (absl::IsResourceExhausted(result)) {
    retry_at_ = began + kRetryDelayWithoutRoom;
  } else {
    index_failure_ = result;
  }
  busy_ = !index_failure_.ok();
  return result.ok();
}

}  // namespace escrow::runtime
