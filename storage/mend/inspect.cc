#include "storage/mend/inspect.h"

#include <algorithm>

#include "common/status_macros.h"
#include "storage/log/padding.h"

namespace escrow::storage {
namespace {

absl::StatusOr<bool> HasHeader(File& file, const Segment& segment) {
  const absl::StatusOr<Segment> found = ReadSegmentHeader(file, segment.path);
  if (IsDamage(found.status())) return false;
  ESCROW_RETURN_IF_ERROR(found.status());
  return found->EncodeHeader() == segment.EncodeHeader();
}

absl::Status CheckItems(const Segment& segment, const BatchHeader& header, absl::string_view bytes,
                        std::vector<Item>& items) {
  if (!DecodeItems(header, bytes, items))
    return segment.DamageAt(header.position, "the items of this batch do not match its checksum");
  const auto damaged = std::ranges::find(items, false, &Item::intact);
  if (damaged == items.end()) return absl::OkStatus();
  return segment.DamageAt(damaged->extent.position, "the data here does not match its checksum");
}

}  // namespace

absl::StatusOr<std::string> ReadWhatIsLeft(File& file, std::uint64_t offset, std::size_t size) {
  absl::StatusOr<std::string> bytes = file.Read(offset, size);
  if (IsDamage(bytes.status())) {
    bytes = std::string(size, '\0');
    for (std::size_t done = 0; done < size;) {
      const std::size_t part = std::min(size - done, kPageBytes - ((offset + done) % kPageBytes));
      const absl::StatusOr<std::string> page = file.Read(offset + done, part);
      if (page.ok()) page->copy(&(*bytes)[done], part);
      done += part;
    }
  }
  if (bytes.ok()) bytes->resize(size);
  return bytes;
}

absl::StatusOr<Inspection> Inspect(CommitLog& log, LogPosition from, std::size_t bytes,
                                   OpenMode mode) {
  const absl::StatusOr<HeldSegment> held = log.Hold(from, mode);
  if (IsDamage(held.status()))
    return Inspection{.whole_until = from, .damage = held.status(), .lacks_header = true};
  ESCROW_RETURN_IF_ERROR(held.status());
  const Segment& segment = held->segment();
  Inspection found{.whole_until = from, .end = held->end};
  if (from == segment.base) {
    ESCROW_ASSIGN_OR_RETURN(const bool has_header, HasHeader(*held->file, segment));
    found.lacks_header = !has_header;
  }

  std::string window;
  const auto read_until = [&](LogPosition until) -> absl::Status {
    const LogPosition reached = from + window.size();
    until = std::min(until, held->end);
    if (until <= reached) return absl::OkStatus();
    ESCROW_ASSIGN_OR_RETURN(
        std::string more,
        ReadWhatIsLeft(*held->file, segment.FileOffset(reached), until - reached));
    window = window.empty() ? std::move(more) : std::move(window) + more;
    return absl::OkStatus();
  };
  ESCROW_RETURN_IF_ERROR(read_until(from + bytes + kBatchHeaderSize));
  std::vector<Item> items;
  for (LogPosition& at = found.whole_until; at < std::min(from + bytes, held->end);) {
    const auto header =
        BatchHeader::Decode(absl::string_view(window).substr(at - from), at, segment.salt);
    if (!header || header->length == 0 || header->end() > held->end) {
      found.damage = segment.DamageAt(at, "a batch header is damaged or missing");
      break;
    }
    ESCROW_RETURN_IF_ERROR(read_until(header->end()));
    found.damage = CheckItems(
        segment, *header,
        absl::string_view(window).substr(at - from + kBatchHeaderSize, header->length), items);
    if (!found.damage.ok()) {
      found.damaged_bytes = header->end() - at;
      break;
    }
    at = header->end();
  }
  found.bytes_read = window.size();
  return found;
}

absl::StatusOr<LogPosition> SkipDamage(CommitLog& log, LogPosition position) {
  ESCROW_ASSIGN_OR_RETURN(const HeldSegment held, log.Hold(position, OpenMode::kRead));
  SegmentReader reader(std::make_shared<const OpenSegment>(OpenSegment{held.segment(), held.file}));
  ESCROW_ASSIGN_OR_RETURN(const auto own, reader.HeaderAt(position));
  if (own && own->length > 0) return std::min(own->end(), held.end);
  ESCROW_ASSIGN_OR_RETURN(const auto next, reader.FindHeader(position + 1));
  return next ? std::min(next->position, held.end) : held.end;
}

}  // namespace escrow::storage
