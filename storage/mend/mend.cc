#include "storage/mend/mend.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "storage/mend/inspect.h"

namespace escrow::storage {
namespace {

// An end mark in a batch's place is what a lost write leaves.
std::optional<BatchHeader> DecodeBatchHeader(absl::string_view bytes, LogPosition position,
                                             std::uint32_t salt) {
  const std::optional<BatchHeader> header = BatchHeader::Decode(bytes, position, salt);
  return header && header->length > 0 ? header : std::nullopt;
}

bool AreOfOneBatch(const BatchHeader& a, const BatchHeader& b) {
  return std::tie(a.epoch, a.index, a.length, a.items_crc) ==
         std::tie(b.epoch, b.index, b.length, b.items_crc);
}

// Each item as `first` has it, unless it is whole only in `second`.
std::string MergeItems(LogPosition start, absl::string_view first, absl::string_view second) {
  std::string merged(first);
  for (std::size_t at = 0; at < merged.size();) {
    std::optional<Item> item = DecodeItem(first.substr(at), start + at);
    if (!item || !item->intact) {
      if (const auto other = DecodeItem(second.substr(at), start + at); other && other->intact) {
        item = other;
        second.copy(&merged[at], item->extent.size, at);
      }
    }
    if (!item) break;
    at += item->extent.size;
  }
  return merged;
}

struct Merged {
  std::string bytes;
  bool is_whole = false;
};

// Nothing unless the result has the items that the header was written for. An item's own checksum
// does not cover its kind, so either copy may have to go first.
std::optional<Merged> Merge(const BatchHeader& header, absl::string_view own,
                            absl::string_view theirs) {
  const LogPosition start = header.position + kBatchHeaderSize;
  std::vector<Item> items;
  for (const auto& [first, second] : {std::pair(own, theirs), std::pair(theirs, own)}) {
    Merged merged{MergeItems(start, first, second)};
    if (!DecodeItems(header, merged.bytes, items)) continue;
    merged.is_whole = std::ranges::all_of(items, &Item::intact);
    return merged;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<Excerpt> ReadForPeer(CommitLog& log, LogPosition from, std::uint64_t bytes) {
  Excerpt excerpt{.copy = {.position = from}};
  if (from >= log.tail().end) return excerpt;
  const absl::StatusOr<Inspection> first = Inspect(log, from, 1, OpenMode::kRead);
  if (absl::IsNotFound(first.status())) return excerpt;
  ESCROW_RETURN_IF_ERROR(first.status());
  excerpt.is_damaged = !first->damage.ok();

  const absl::StatusOr<HeldSegment> held = log.Hold(from, OpenMode::kRead);
  if (absl::IsNotFound(held.status()) || IsDamage(held.status())) return excerpt;
  ESCROW_RETURN_IF_ERROR(held.status());
  bytes = std::max({bytes, first->whole_until - from, first->damaged_bytes});
  excerpt.copy.salt = held->segment().salt;
  ESCROW_ASSIGN_OR_RETURN(excerpt.copy.bytes,
                          ReadWhatIsLeft(*held->file, held->segment().FileOffset(from),
                                         std::min(bytes, held->end - from)));
  return excerpt;
}

LogPosition WholeUntil(const CopiedBatches& copy) {
  std::vector<Item> items;
  for (LogPosition at = copy.position;;) {
    const absl::string_view rest = absl::string_view(copy.bytes).substr(at - copy.position);
    const std::optional<BatchHeader> header = DecodeBatchHeader(rest, at, copy.salt);
    if (!header || header->end() > copy.end() ||
        !DecodeItems(*header, rest.substr(kBatchHeaderSize, header->length), items) ||
        !std::ranges::all_of(items, &Item::intact)) {
      return at;
    }
    at = header->end();
  }
}

absl::StatusOr<Mending> Mend(CommitLog& log, const CopiedBatches& copy, LogPosition until) {
  const LogPosition from = copy.position;
  Mending done{.whole_until = from};
  ESCROW_ASSIGN_OR_RETURN(const HeldSegment held, log.Hold(from, OpenMode::kWrite));
  const Segment& segment = held.segment();
  const LogPosition end = std::min({until, copy.end(), held.end});
  if (end <= from) return done;
  ESCROW_ASSIGN_OR_RETURN(std::string bytes,
                          ReadWhatIsLeft(*held.file, segment.FileOffset(from), end - from));

  std::size_t to_write = 0;
  for (LogPosition& at = done.whole_until; at < end;) {
    const std::size_t offset = at - from;
    const absl::string_view own = absl::string_view(bytes).substr(offset);
    const absl::string_view theirs = absl::string_view(copy.bytes).substr(offset);
    const auto own_header = DecodeBatchHeader(own, at, segment.salt);
    auto header = DecodeBatchHeader(theirs, at, copy.salt);
    if (own_header && header && !AreOfOneBatch(*own_header, *header)) {
      return absl::FailedPreconditionError(
          absl::StrCat("the other copy has another batch at position ", ToInteger(at)));
    }
    // Frames differ between copies, and all before this batch is durable.
    if (header) header->frame_start = at;
    if (own_header) header = own_header;
    if (!header || header->end() > end) break;
    const absl::string_view own_items = own.substr(kBatchHeaderSize, header->length);
    const auto merged = Merge(*header, own_items, theirs.substr(kBatchHeaderSize, header->length));
    if (!merged) break;

    const bool differs = !own_header || merged->bytes != own_items;
    // The page cache may still hold whole what the disk has lost.
    if (differs || (at == from && merged->is_whole)) to_write = header->end() - from;
    header->Encode(segment.salt, &bytes[offset]);
    merged->bytes.copy(&bytes[offset + kBatchHeaderSize], header->length);
    if (!merged->is_whole) break;
    at = header->end();
  }
  if (to_write == 0) return done;
  bytes.resize(to_write);
  ESCROW_RETURN_IF_ERROR(held.file->Write(segment.FileOffset(from), bytes));
  ESCROW_RETURN_IF_ERROR(held.file->Sync());
  return done;
}

absl::Status MendHeader(CommitLog& log, LogPosition position) {
  ESCROW_ASSIGN_OR_RETURN(const HeldSegment held, log.Hold(position, OpenMode::kWrite));
  ESCROW_RETURN_IF_ERROR(held.file->Write(0, held.segment().EncodeHeader()));
  ESCROW_RETURN_IF_ERROR(held.file->Sync());
  const std::string& path = held.segment().path;
  return held.pin->files.SyncDirectory(path.substr(0, path.rfind('/')));
}

}  // namespace escrow::storage
