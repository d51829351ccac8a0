// The part of CommitLog with which a log that has peers outlives damage and a full disk.
#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "storage/log/commit_log.h"

namespace escrow::storage {

absl::Status CommitLog::Report(Extent place, const absl::Status& error) {
  if (!options_.has_peers || !IsDamage(error)) return error;
  if (place.position < start()) return absl::NotFoundError("removed by retention");
  return damage_reports_.Add(place, error);
}

absl::Status CommitLog::ReportBodies(const Segment& segment, std::span<const Item> items) {
  absl::Status waits;
  for (const Item& item : items) {
    if (item.intact) continue;
    const absl::Status error =
        Report(item.extent, segment.DamageAt(item.extent.position, "a message is damaged"));
    if (IsBeingMended(error)) waits.Update(error);
  }
  return waits;
}

bool CommitLog::IsStillDamaged(Extent place) {
  const auto read = [&]() -> absl::Status {
    ESCROW_ASSIGN_OR_RETURN(auto open, OpenSegmentAt(place.position));
    SegmentReader reader(std::move(open));
    if (place.size > 0) return reader.ReadItem(place, place.end()).status();
    std::vector<Item> items;
    return reader.ReadBatch(place.position, items).status();
  };
  return IsDamage(read());
}

absl::StatusOr<HeldSegment> CommitLog::Hold(LogPosition position, OpenMode mode) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<SegmentFile> pin = FileAt(position);
  if (pin == nullptr) return absl::NotFoundError("removed by retention");
  const Segment& segment = pin->segment;
  const auto next = segments_.upper_bound(position);
  const bool is_last = next == segments_.end();
  auto file = files_.Open(segment.path, mode);
  if (absl::IsNotFound(file.status())) {
    // The writer would go on with the file that it has open.
    if (mode != OpenMode::kWrite || is_last) return MissingFileError(segment);
    file = files_.Open(segment.path, OpenMode::kCreateEmpty);
    pin->open.reset();
  }
  ESCROW_RETURN_IF_ERROR(file.status());
  return HeldSegment{
      .pin = pin, .file = *std::move(file), .end = is_last ? tail_.end : next->first};
}

absl::Status CommitLog::Resume() {
  if (!options_.has_peers || !absl::IsResourceExhausted(failure_)) return failure_;
  failure_ = absl::OkStatus();
  failure_ = UndoFailedWrite();
  return failure_;
}

// All before the tail was synced before the failure, and the end mark's page is written again.
absl::Status CommitLog::UndoFailedWrite() {
  const Segment segment = active_->segment;
  if (active_->file == nullptr) return StartSegment(segment.created_at_ms);
  if (tail_.end > segment.base) {
    // A new segment may have got as far as its name.
    ESCROW_RETURN_IF_ERROR(RemoveIfThere(SegmentPath(options_.directory, tail_.end)));
    ESCROW_RETURN_IF_ERROR(files_.SyncDirectory(options_.directory));
  }
  // Its batches must not come back after a crash, behind those that take their place.
  ESCROW_RETURN_IF_ERROR(active_->file->Truncate(segment.FileOffset(tail_.end) + kBatchHeaderSize));
  padding_.ChangeFile();
  return WriteAndSync(tail_.end, EndMark(tail_.end, segment.salt));
}

absl::Status CommitLog::BeginEmpty(LogPosition start, std::int64_t now_ms) {
  // Until it has a file, the log is empty all the same.
  Activate({.path = SegmentPath(options_.directory, start),
            .base = start,
            .log_id = id_,
            .created_at_ms = now_ms},
           nullptr);
  {
    const std::lock_guard lock(mutex_);
    tail_ = {.end = start, .last_frame = start, .next_index = 1};
    segments_ = {{start, std::make_shared<SegmentFile>(files_, active_->segment)}};
  }
  failure_ = StartSegment(now_ms);
  return failure_;
}

absl::Status CommitLog::RemoveIfThere(const std::string& path) {
  const absl::Status removed = files_.Remove(path);
  return absl::IsNotFound(removed) ? absl::OkStatus() : removed;
}

}  // namespace escrow::storage
