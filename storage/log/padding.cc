#include "storage/log/padding.h"

#include <algorithm>
#include <string>

#include "common/status_macros.h"
#include "storage/log/batch.h"

namespace escrow::storage {
namespace {

constexpr std::uint64_t kLeastPadding = 16 << 10;
// So that a small log stays small.
constexpr std::uint64_t kFileBytesPerZero = 8;
// What is padded is written twice, which pays only if several syncs gain by it.
constexpr std::uint64_t kLeastFramesPerPadding = 4;
constexpr std::uint64_t kFramesAveraged = 8;

absl::string_view Zeros(std::uint64_t count) {
  static const auto& zeros = *new std::string(Padding::kMostBytes, '\0');
  return absl::string_view(zeros).substr(0, count);
}

}  // namespace

absl::Status Padding::Write(File& file, std::uint64_t offset, absl::string_view frame) {
  if (!size_found_) {
    ESCROW_ASSIGN_OR_RETURN(size_, file.Size());
    size_found_ = size_;
  }
  usual_frame_size_ =
      ((usual_frame_size_ * (kFramesAveraged - 1)) + frame.size()) / kFramesAveraged;
  const std::uint64_t end = offset + frame.size();
  ESCROW_RETURN_IF_ERROR(ClearLastPage(file, offset, end));
  ESCROW_RETURN_IF_ERROR(file.Write(offset, frame));
  return end > size_ ? GrowAhead(file, end) : absl::OkStatus();
}

// A recycled file has mostly left the page cache, and the kernel would read the page that a frame
// covers only in part.
absl::Status Padding::ClearLastPage(File& file, std::uint64_t offset, std::uint64_t end) const {
  const std::uint64_t page = (end - 1) / kPageBytes * kPageBytes;
  if (page < offset + kBatchHeaderSize || page + kPageBytes > size_found_) return absl::OkStatus();
  return file.Write(page, Zeros(kPageBytes));
}

// A sync that grows a file has to find blocks and write the inode, so small frames share one
// growth.
absl::Status Padding::GrowAhead(File& file, std::uint64_t end) {
  size_ = end;
  const std::uint64_t room = segment_size_ - std::min(segment_size_, end);
  const std::uint64_t zeros = std::min({kMostBytes, end / kFileBytesPerZero, room});
  if (zeros < std::max(kLeastPadding, usual_frame_size_ * kLeastFramesPerPadding)) {
    return absl::OkStatus();
  }
  size_ += zeros;
  const absl::Status padded = file.Write(end, Zeros(zeros));
  // The frame itself has found room.
  return absl::IsResourceExhausted(padded) ? absl::OkStatus() : padded;
}

}  // namespace escrow::storage
