// The part of CommitLog that keeps one copy of a log the same as another.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "storage/log/commit_log.h"

namespace escrow::storage {
namespace {

bool AreWhole(const BatchHeader& header, absl::string_view bytes, std::vector<Item>& items) {
  // A damaged body stays damaged in the copy, and is reported there as it is here.
  return header.length > 0 && DecodeItems(header, bytes, items) &&
         std::ranges::all_of(
             items, [](const Item& item) { return item.intact || item.kind == ItemKind::kBody; });
}

// Gives the headers of the batches at `bytes` the salt and frame of their new place, and moves
// `tail` past them.
bool Reframe(char* bytes, const CopiedBatches& copy, std::uint32_t salt, LogTail& tail,
             bool& has_damage) {
  std::vector<Item> items;
  if (copy.position != tail.end) return false;
  while (tail.end < copy.end()) {
    const std::size_t at = tail.end - copy.position;
    const absl::string_view rest(bytes + at, copy.bytes.size() - at);
    std::optional<BatchHeader> header = BatchHeader::Decode(rest, tail.end, copy.salt);
    if (!header || !AreWhole(*header, rest.substr(kBatchHeaderSize, header->length), items))
      return false;
    has_damage |= !std::ranges::all_of(items, &Item::intact);
    header->frame_start = tail.last_frame;
    header->Encode(salt, bytes + at);
    tail.end = header->end();
    tail.epoch = header->epoch;
    tail.next_index = header->index + 1;
  }
  return true;
}

}  // namespace

absl::Status CommitLog::AppendCopies(std::span<const CopiedBatches> copies) {
  ESCROW_RETURN_IF_ERROR(failure_);
  const CopiedBatches& first = copies.front();
  if (first.segment_created_at_ms && first.position == tail_.end &&
      tail_.end > active_->segment.base) {
    failure_ = StartSegment(*first.segment_created_at_ms);
    ESCROW_RETURN_IF_ERROR(failure_);
  }
  const std::uint32_t salt = active_->segment.salt;
  LogTail tail{.end = tail_.end, .last_frame = tail_.end};
  bool has_damage = false;
  std::string frame;
  frame.reserve(copies.back().end() - std::min(copies.back().end(), tail_.end) + kBatchHeaderSize);
  for (const CopiedBatches& copy : copies) {
    frame.append(copy.bytes);
    if (!Reframe(&frame[frame.size() - copy.bytes.size()], copy, salt, tail, has_damage)) {
      return absl::AbortedError(absl::StrCat("what came for position ", ToInteger(tail.end),
                                             " of the log is not a whole batch"));
    }
  }
  frame.resize(frame.size() + kBatchHeaderSize);
  BatchHeader{.position = tail.end,
              .epoch = tail.epoch,
              .index = tail.next_index,
              .frame_start = tail.last_frame}
      .Encode(salt, &frame[frame.size() - kBatchHeaderSize]);
  ESCROW_RETURN_IF_ERROR(WriteAndSync(tail.last_frame, frame));
  {
    const std::lock_guard lock(mutex_);
    tail_ = tail;
  }
  // In the last frame, a damaged body would pass for a tear.
  return has_damage ? Seal() : absl::OkStatus();
}

absl::StatusOr<CopiedBatches> CommitLog::Copy(LogPosition from, std::size_t max_bytes) {
  const LogPosition durable = tail().end;
  ESCROW_ASSIGN_OR_RETURN(const auto open, OpenSegmentAt(from));
  const Segment& segment = open->segment;
  const std::optional<Segment> next = SegmentAfter(from);
  const std::size_t available = std::min(durable, next ? next->base : durable) - from;
  CopiedBatches copy{.position = from, .salt = segment.salt};
  if (from == segment.base) copy.segment_created_at_ms = segment.created_at_ms;
  ESCROW_ASSIGN_OR_RETURN(
      copy.bytes, ReadRaw(from, from + std::min(available, std::max(max_bytes, kBatchHeaderSize))));

  std::size_t whole = 0;
  while (const auto header = BatchHeader::Decode(absl::string_view(copy.bytes).substr(whole),
                                                 from + whole, segment.salt)) {
    const std::size_t end = header->end() - from;
    if (header->length == 0 || end > available || (whole > 0 && end > copy.bytes.size())) break;
    if (end > copy.bytes.size()) {
      ESCROW_ASSIGN_OR_RETURN(copy.bytes, ReadRaw(from, header->end()));
    }
    whole = end;
  }
  if (whole == 0) return segment.DamageAt(from, "a batch header is damaged or missing");
  copy.bytes.resize(whole);
  return copy;
}

absl::StatusOr<std::optional<BatchHeader>> CommitLog::FindLastBatch(std::uint64_t epoch,
                                                                    LogPosition end) {
  end = std::min(end, tail().end);
  std::optional<BatchHeader> last;
  // Epochs never fall along the log, so the first segment from the end that has such a batch has
  // the last.
  while (!last && end > start()) {
    ESCROW_ASSIGN_OR_RETURN(auto open, OpenSegmentAt(LogPosition{ToInteger(end) - 1}));
    SegmentReader reader(std::move(open));
    for (LogPosition at = reader.segment().base; at < end; at = last->end()) {
      ESCROW_ASSIGN_OR_RETURN(const auto header, reader.HeaderAt(at));
      if (!header || header->length == 0)
        return reader.segment().DamageAt(at, "a batch header is damaged or missing");
      if (header->epoch > epoch || header->end() > end) break;
      last = header;
    }
    end = reader.segment().base;
  }
  return last;
}

absl::Status CommitLog::RemoveSegmentsFrom(LogPosition base) {
  std::unique_lock lock(mutex_);
  recently_read_.clear();
  std::vector<std::string> paths;
  for (auto next = segments_.lower_bound(base); next != segments_.end(); ++next)
    paths.push_back(next->second->segment.path);
  lock.unlock();
  for (; !paths.empty(); paths.pop_back()) {
    ESCROW_RETURN_IF_ERROR(files_.Remove(paths.back()));
    ESCROW_RETURN_IF_ERROR(files_.SyncDirectory(options_.directory));
  }
  return absl::OkStatus();
}

absl::Status CommitLog::TruncateAfter(const BatchHeader& last) {
  ESCROW_RETURN_IF_ERROR(failure_);
  const Segment segment = SegmentAt(last.position);
  ESCROW_RETURN_IF_ERROR(RemoveSegmentsFrom(last.end()));
  ESCROW_ASSIGN_OR_RETURN(const auto file, files_.Open(segment.path, OpenMode::kWrite));
  // The later frames go before the new end is marked, or they would prove it to be damage.
  ESCROW_RETURN_IF_ERROR(file->Truncate(segment.FileOffset(last.end())));
  ESCROW_RETURN_IF_ERROR(file->Sync());
  Activate(segment, file);
  {
    const std::lock_guard lock(mutex_);
    segments_.erase(segments_.upper_bound(segment.base), segments_.end());
    segments_.at(segment.base)->open = active_;
    tail_ = {.end = last.end(),
             .last_frame = last.frame_start,
             .epoch = last.epoch,
             .next_index = last.index + 1};
  }
  return Seal();
}

absl::Status CommitLog::StartOver(std::uint64_t id, LogPosition start, std::int64_t now_ms) {
  ESCROW_RETURN_IF_ERROR(failure_);
  ESCROW_RETURN_IF_ERROR(RemoveSegmentsFrom(LogPosition{}));
  id_ = id;
  {
    const std::lock_guard lock(mutex_);
    tail_ = {.end = start, .last_frame = start, .next_index = 1};
  }
  ESCROW_RETURN_IF_ERROR(StartSegment(now_ms));
  const std::lock_guard lock(mutex_);
  std::erase_if(segments_, [&](const auto& entry) { return entry.first != start; });
  return absl::OkStatus();
}

}  // namespace escrow::storage
