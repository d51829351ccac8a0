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

// A log that is half removed is not what its tail says, so only a restart can go on from there.
absl::Status AsFinal(const absl::Status& status) {
  return absl::IsResourceExhausted(status) ? absl::InternalError(status.message()) : status;
}

}  // namespace

absl::Status CommitLog::AppendCopies(std::span<const CopiedBatches> copies) {
  ESCROW_RETURN_IF_ERROR(Resume());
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
  const absl::Status sealed = has_damage ? Seal() : absl::OkStatus();
  // The copies are in the log, so the caller must not take them for unwritten.
  return options_.has_peers && absl::IsResourceExhausted(sealed) ? absl::OkStatus() : sealed;
}

absl::StatusOr<CopiedBatches> CommitLog::Copy(LogPosition from, std::size_t max_bytes) {
  const LogPosition durable = tail().end;
  auto open = OpenSegmentAt(from);
  if (!open.ok()) return Report({from, 0}, open.status());
  const Segment& segment = (*open)->segment;
  const std::optional<Segment> next = SegmentAfter(from);
  const std::size_t available = std::min(durable, next ? next->base : durable) - from;
  CopiedBatches copy{.position = from, .salt = segment.salt};
  if (from == segment.base) copy.segment_created_at_ms = segment.created_at_ms;
  const auto read = [&](std::size_t size) {
    auto bytes = (*open)->file->Read(segment.FileOffset(from), std::min(available, size));
    if (!bytes.ok()) return Report({from, 0}, bytes.status());
    copy.bytes = *std::move(bytes);
    return absl::OkStatus();
  };
  ESCROW_RETURN_IF_ERROR(read(std::max(max_bytes, kBatchHeaderSize)));

  std::size_t whole = 0;
  std::vector<Item> items;
  while (const auto header = BatchHeader::Decode(absl::string_view(copy.bytes).substr(whole),
                                                 from + whole, segment.salt)) {
    const std::size_t end = header->end() - from;
    if (end > available || (whole > 0 && end > copy.bytes.size())) break;
    if (end > copy.bytes.size()) ESCROW_RETURN_IF_ERROR(read(end));
    const absl::string_view bytes =
        absl::string_view(copy.bytes).substr(std::min(copy.bytes.size(), whole + kBatchHeaderSize));
    if (!AreWhole(*header, bytes.substr(0, header->length), items)) break;
    if (absl::Status waits = ReportBodies(segment, items); !waits.ok()) {
      if (whole == 0) return waits;
      break;
    }
    whole = end;
  }
  if (whole == 0) return Report({from, 0}, segment.DamageAt(from, "a batch is damaged or missing"));
  copy.bytes.resize(whole);
  return copy;
}

absl::StatusOr<std::optional<BatchHeader>> CommitLog::FindLastBatch(std::uint64_t epoch,
                                                                    LogPosition end) {
  end = std::min(end, tail().end);
  std::optional<BatchHeader> last;
  const auto is_wanted = [&](const BatchHeader& header) {
    return header.length > 0 && header.epoch <= epoch && header.end() <= end;
  };
  // Epochs never fall along the log, so the first segment from the end that has such a batch has
  // the last.
  while (!last && end > start()) {
    const LogPosition base = SegmentAt(LogPosition{ToInteger(end) - 1}).base;
    auto open = OpenSegmentAt(base);
    if (!open.ok()) return Report({base, 0}, open.status());
    SegmentReader reader(*std::move(open));
    for (LogPosition at = base; at < end; at = last->end()) {
      ESCROW_ASSIGN_OR_RETURN(auto header, reader.HeaderAt(at));
      if (!header || header->length == 0) {
        absl::Status damage =
            Report({at, 0}, reader.segment().DamageAt(at, "a batch header is damaged or missing"));
        // The damage does not matter if a later batch qualifies.
        ESCROW_ASSIGN_OR_RETURN(header, reader.FindHeader(at + 1));
        if (!header || !is_wanted(*header)) return damage;
      }
      if (!is_wanted(*header)) break;
      last = header;
    }
    end = base;
  }
  return last;
}

absl::Status CommitLog::RemoveSegmentsFrom(LogPosition base) {
  damage_reports_.Clear();
  std::unique_lock lock(mutex_);
  recently_read_.clear();
  std::vector<std::string> paths;
  for (auto next = segments_.lower_bound(base); next != segments_.end(); ++next)
    paths.push_back(next->second->segment.path);
  lock.unlock();
  for (; !paths.empty(); paths.pop_back()) {
    ESCROW_RETURN_IF_ERROR(RemoveIfThere(paths.back()));
    ESCROW_RETURN_IF_ERROR(files_.SyncDirectory(options_.directory));
  }
  return absl::OkStatus();
}

absl::Status CommitLog::TruncateAfter(const BatchHeader& last) {
  ESCROW_RETURN_IF_ERROR(Resume());
  failure_ = AsFinal(CutAfter(last));
  return Seal();
}

absl::Status CommitLog::CutAfter(const BatchHeader& last) {
  const Segment segment = SegmentAt(last.position);
  ESCROW_RETURN_IF_ERROR(RemoveSegmentsFrom(last.end()));
  ESCROW_ASSIGN_OR_RETURN(const auto file, files_.Open(segment.path, OpenMode::kWrite));
  // The later frames go before the new end is marked, or they would prove it to be damage.
  ESCROW_RETURN_IF_ERROR(file->Truncate(segment.FileOffset(last.end())));
  ESCROW_RETURN_IF_ERROR(file->Sync());
  Activate(segment, file);
  const std::lock_guard lock(mutex_);
  segments_.erase(segments_.upper_bound(segment.base), segments_.end());
  segments_.at(segment.base)->open = active_;
  tail_ = {.end = last.end(),
           .last_frame = last.frame_start,
           .epoch = last.epoch,
           .next_index = last.index + 1};
  return absl::OkStatus();
}

absl::Status CommitLog::StartOver(std::uint64_t id, LogPosition start, std::int64_t now_ms) {
  // It needs no room to give up the old files, and may have some afterwards.
  if (const absl::Status resumed = Resume(); !absl::IsResourceExhausted(resumed))
    ESCROW_RETURN_IF_ERROR(resumed);
  failure_ = AsFinal(RemoveSegmentsFrom(LogPosition{}));
  ESCROW_RETURN_IF_ERROR(failure_);
  id_ = id;
  return BeginEmpty(start, now_ms);
}

}  // namespace escrow::storage
