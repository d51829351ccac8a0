#include "storage/log/segment_reader.h"

#include <algorithm>

#include "common/status_macros.h"
#include "storage/coding.h"

namespace escrow::storage {
namespace {

constexpr std::size_t kScanWindow = 256 << 10;

}  // namespace

absl::StatusOr<absl::string_view> SegmentReader::Bytes(LogPosition from, std::size_t size,
                                                       std::size_t at_least) {
  if (from < window_start_ || from + size > window_start_ + window_.size()) {
    ESCROW_ASSIGN_OR_RETURN(
        window_, open_->file->Read(segment().FileOffset(from), std::max(size, at_least)));
    window_start_ = from;
  }
  return absl::string_view(window_).substr(from - window_start_, size);
}

absl::StatusOr<std::optional<BatchHeader>> SegmentReader::HeaderAt(LogPosition position) {
  ESCROW_ASSIGN_OR_RETURN(const auto bytes, Bytes(position, kBatchHeaderSize, kScanWindow));
  return BatchHeader::Decode(bytes, position, segment().salt);
}

absl::StatusOr<std::optional<BatchHeader>> SegmentReader::FindHeader(LogPosition position) {
  while (true) {
    // What is left of the window comes first, or each header found would cost a read.
    ESCROW_RETURN_IF_ERROR(Bytes(position, kBatchHeaderSize, kScanWindow).status());
    const auto bytes = absl::string_view(window_).substr(position - window_start_);
    if (bytes.size() < kBatchHeaderSize) return std::nullopt;
    for (std::size_t at = 0; at + kBatchHeaderSize <= bytes.size(); ++at, position = position + 1) {
      // A header holds its own position, which rules out nearly every byte cheaply.
      if (Load<std::uint64_t>(bytes.data() + at + 8) != ToInteger(position)) continue;
      if (auto header = BatchHeader::Decode(bytes.substr(at), position, segment().salt)) {
        return header;
      }
    }
  }
}

absl::StatusOr<absl::string_view> SegmentReader::BytesOf(const BatchHeader& header) {
  return Bytes(header.position + kBatchHeaderSize, header.length, kScanWindow);
}

absl::Status SegmentReader::ReadItems(const BatchHeader& header, std::vector<Item>& items) {
  ESCROW_ASSIGN_OR_RETURN(const std::uint64_t file_size, open_->file->Size());
  if (segment().FileOffset(header.end()) > file_size) {
    return segment().DamageAt(header.position, "the file ends inside this batch");
  }
  ESCROW_ASSIGN_OR_RETURN(const auto bytes, BytesOf(header));
  if (!DecodeItems(header, bytes, items)) {
    return segment().DamageAt(header.position, "the items of this batch do not match its checksum");
  }
  for (const Item& item : items) {
    if (item.kind == ItemKind::kRecord && !item.intact) {
      return segment().DamageAt(item.extent.position, "a record does not match its checksum");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<BatchHeader> SegmentReader::ReadBatch(LogPosition position,
                                                     std::vector<Item>& items) {
  ESCROW_ASSIGN_OR_RETURN(const auto header, HeaderAt(position));
  if (!header || header->length == 0)
    return segment().DamageAt(position, "a batch header is damaged or missing");
  ESCROW_RETURN_IF_ERROR(ReadItems(*header, items));
  return *header;
}

absl::StatusOr<absl::string_view> SegmentReader::ReadItem(Extent extent,
                                                          LogPosition read_ahead_to) {
  ESCROW_ASSIGN_OR_RETURN(const auto bytes,
                          Bytes(extent.position, extent.size, read_ahead_to - extent.position));
  const std::optional<Item> item = DecodeItem(bytes, extent.position);
  if (!item || item->extent != extent || !item->intact) {
    return segment().DamageAt(extent.position, "the data here does not match its checksum");
  }
  return item->content;
}

}  // namespace escrow::storage
