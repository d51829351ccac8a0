// Reading a segment: batch after batch, or single items.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/log/batch.h"
#include "storage/log/segment.h"

namespace escrow::storage {

// A segment whose bytes stay readable while this is held, even once retention has dropped it.
struct OpenSegment {
  Segment segment;
  std::shared_ptr<File> file;
};

// Used by one thread at a time. The views that it gives last until its next call.
class SegmentReader {
 public:
  explicit SegmentReader(std::shared_ptr<const OpenSegment> open) : open_(std::move(open)) {}

  const Segment& segment() const { return open_->segment; }

  // The header at `position`, or nothing if there is no valid one.
  absl::StatusOr<std::optional<BatchHeader>> HeaderAt(LogPosition position);
  // The first valid header at or after `position`, searching byte by byte.
  absl::StatusOr<std::optional<BatchHeader>> FindHeader(LogPosition position);

  // The bytes of the batch's items, unverified. Fewer if the file ends early.
  absl::StatusOr<absl::string_view> BytesOf(const BatchHeader& header);
  // The batch's items. Damage to anything but the content of a body is a DataLoss error.
  absl::Status ReadItems(const BatchHeader& header, std::vector<Item>& items);
  // Both steps, for a place where a batch has to be.
  absl::StatusOr<BatchHeader> ReadBatch(LogPosition position, std::vector<Item>& items);

  // The verified content of one item. A read from the file goes on to `read_ahead_to`.
  absl::StatusOr<absl::string_view> ReadItem(Extent extent, LogPosition read_ahead_to);

 private:
  // Gives fewer bytes at the end of the file.
  absl::StatusOr<absl::string_view> Bytes(LogPosition from, std::size_t size, std::size_t at_least);

  std::shared_ptr<const OpenSegment> open_;
  LogPosition window_start_{};
  std::string window_;
};

}  // namespace escrow::storage
