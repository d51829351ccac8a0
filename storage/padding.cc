#include "storage/padding.h"

#include <algorithm>
#include <string>

#include "common/status_macros.h"

namespace escrow::storage {
namespace {

constexpr std::uint64_t kLeastPadding = 16 << 10;
// So that a small log stays small.
constexpr std::uint64_t kFileBytesPerZero = 8;
// What is padded is written twice, which pays only if several syncs gain by it.
constexpr std::uint64_t kLeastFramesPerPadding = 4;
constexpr std::uint64_t kFramesAveraged = 8;

}  // namespace

absl::Status Padding::Follow(File& file, std::uint64_t frame_offset, std::uint64_t frame_size) {
  usual_frame_size_ = ((usual_frame_size_ * (kFramesAveraged - 1)) + frame_size) / kFramesAveraged;
  const std::uint64_t end = frame_offset + frame_size;
  if (end <= known_file_size_ || end >= segment_size_) return absl::OkStatus();
  const std::uint64_t zeros = std::min({kMostBytes, end / kFileBytesPerZero, segment_size_ - end});
  if (zeros < std::max(kLeastPadding, usual_frame_size_ * kLeastFramesPerPadding)) {
    return absl::OkStatus();
  }
  ESCROW_ASSIGN_OR_RETURN(known_file_size_, file.Size());
  if (known_file_size_ > end) return absl::OkStatus();
  known_file_size_ = end + zeros;
  const absl::Status padded = file.Write(end, std::string(zeros, '\0'));
  // The frame itself has found room.
  return absl::IsResourceExhausted(padded) ? absl::OkStatus() : padded;
}

}  // namespace escrow::storage
