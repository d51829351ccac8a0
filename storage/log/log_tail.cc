#include "storage/log/log_tail.h"

#include <algorithm>
#include <vector>

#include "common/status_macros.h"

namespace escrow::storage {

absl::StatusOr<LogPosition> DurableByLaterFrames(SegmentReader& reader, LogPosition from) {
  LogPosition durable{};
  while (true) {
    ESCROW_ASSIGN_OR_RETURN(const auto header, reader.FindHeader(from));
    if (!header) return durable;
    durable = std::max(durable, header->frame_start);
    from = header->position + kBatchHeaderSize;
  }
}

absl::StatusOr<LogTail> FindTail(SegmentReader& reader, LogPosition known_durable) {
  const Segment& segment = reader.segment();
  LogTail tail{.end = segment.base, .last_frame = segment.base};
  std::vector<LogTail> tails_before_bad_bodies;
  std::vector<Item> items;
  absl::Status stop;
  while (stop.ok()) {
    ESCROW_ASSIGN_OR_RETURN(const auto header, reader.HeaderAt(tail.end));
    if (!header) {
      stop = segment.DamageAt(tail.end, "a batch header is damaged or missing");
      break;
    }
    if (header->length == 0) {
      tail.epoch = header->epoch;
      tail.next_index = header->index;
      break;
    }
    stop = reader.ReadItems(*header, items);
    if (!stop.ok()) break;
    if (!std::ranges::all_of(items, &Item::intact)) tails_before_bad_bodies.push_back(tail);
    tail.end = header->end();
    tail.last_frame = header->frame_start;
    tail.epoch = header->epoch;
    tail.next_index = header->index + 1;
  }
  if (!stop.ok() && !absl::IsDataLoss(stop)) return stop;

  ESCROW_ASSIGN_OR_RETURN(const LogPosition proven, DurableByLaterFrames(reader, tail.end));
  const LogPosition durable = std::max(known_durable, proven);
  if (tail.end < durable) {
    if (!stop.ok()) return stop;
    return segment.DamageAt(tail.end, "the log ends here, but is known to have gone further");
  }
  for (LogTail earlier : tails_before_bad_bodies) {
    if (earlier.end < durable) continue;
    earlier.torn = true;
    return earlier;
  }
  tail.torn = !stop.ok();
  return tail;
}

}  // namespace escrow::storage
