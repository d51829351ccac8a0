#include "storage/log/log_tail.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/status_macros.h"

namespace escrow::storage {
namespace {

LogTail TailAfter(const BatchHeader& header) {
  return {.end = header.end(),
          .last_frame = header.frame_start,
          .epoch = header.epoch,
          .next_index = header.index + 1};
}

// Moves `tail` past the batches that can be read. Fails unless an end mark follows them.
absl::Status Advance(SegmentReader& reader, LogTail& tail,
                     std::vector<LogTail>& tails_before_bad_bodies) {
  std::vector<Item> items;
  while (true) {
    ESCROW_ASSIGN_OR_RETURN(const auto header, reader.HeaderAt(tail.end));
    if (!header) return reader.segment().DamageAt(tail.end, "a batch header is damaged or missing");
    if (header->length == 0) {
      tail.epoch = header->epoch;
      tail.next_index = header->index;
      return absl::OkStatus();
    }
    ESCROW_RETURN_IF_ERROR(reader.ReadItems(*header, items));
    if (!std::ranges::all_of(items, &Item::intact)) tails_before_bad_bodies.push_back(tail);
    tail = TailAfter(*header);
  }
}

// The tail after the damaged place. The log must end with a batch whose header can be read, since
// that is what its peers know it by.
absl::StatusOr<std::optional<LogTail>> PassOver(SegmentReader& reader, LogPosition damaged) {
  ESCROW_ASSIGN_OR_RETURN(auto header, reader.HeaderAt(damaged));
  if (!header || header->length == 0) {
    ESCROW_ASSIGN_OR_RETURN(header, reader.FindHeader(damaged + 1));
  }
  if (!header || header->length == 0) return std::nullopt;
  // A file that is cut short has no header after the batch.
  ESCROW_ASSIGN_OR_RETURN(const auto next, reader.FindHeader(header->end()));
  return next ? std::optional(TailAfter(*header)) : std::nullopt;
}

}  // namespace

absl::StatusOr<LogPosition> DurableByLaterFrames(SegmentReader& reader, LogPosition from) {
  LogPosition durable{};
  while (true) {
    ESCROW_ASSIGN_OR_RETURN(const auto header, reader.FindHeader(from));
    if (!header) return durable;
    durable = std::max(durable, header->frame_start);
    from = header->position + kBatchHeaderSize;
  }
}

absl::StatusOr<LogTail> FindTail(SegmentReader& reader, LogPosition known_durable,
                                 AtDamage at_damage, std::vector<LogPosition>& passed_over) {
  const Segment& segment = reader.segment();
  LogTail tail{.end = segment.base, .last_frame = segment.base};
  std::vector<LogTail> tails_before_bad_bodies;
  absl::Status stop = Advance(reader, tail, tails_before_bad_bodies);
  if (!stop.ok() && !absl::IsDataLoss(stop)) return stop;

  ESCROW_ASSIGN_OR_RETURN(const LogPosition proven, DurableByLaterFrames(reader, tail.end));
  // The last whole batch proves the frames before its own, even if no header follows it.
  const LogPosition durable = std::max({known_durable, tail.last_frame, proven});
  while (tail.end < durable && at_damage != AtDamage::kRefuse) {
    ESCROW_ASSIGN_OR_RETURN(const std::optional<LogTail> later, PassOver(reader, tail.end));
    if (!later) break;
    passed_over.push_back(std::exchange(tail, *later).end);
    stop = Advance(reader, tail, tails_before_bad_bodies);
    if (!stop.ok() && !absl::IsDataLoss(stop)) return stop;
  }
  if (tail.end < durable && at_damage != AtDamage::kCutOffTail) {
    if (!stop.ok()) return stop;
    return segment.DamageAt(tail.end, "the log ends here, but is known to have gone further");
  }
  const auto tear = std::ranges::lower_bound(tails_before_bad_bodies, durable, {}, &LogTail::end);
  const bool has_torn_body = tear != tails_before_bad_bodies.end();
  if (has_torn_body) tail = *tear;
  tail.torn = has_torn_body || !stop.ok();
  if (tail.end <= durable) tail.last_frame = tail.end;
  return tail;
}

}  // namespace escrow::storage
