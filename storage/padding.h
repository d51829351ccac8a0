// Keeps zeros ahead of the log's end. A sync that grows a file has to find blocks and write the
// inode, and one that overwrites does not; so small frames share one growth.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "storage/file_system.h"

namespace escrow::storage {

class Padding {
 public:
  static constexpr std::uint64_t kMostBytes = 256 << 10;

  explicit Padding(std::uint64_t segment_size) : segment_size_(segment_size) {}

  // For after each frame's write, and before its sync. It writes only past the end of the file.
  absl::Status Follow(File& file, std::uint64_t frame_offset, std::uint64_t frame_size);
  void ChangeFile() { known_file_size_ = 0; }

 private:
  const std::uint64_t segment_size_;
  // A moving average.
  std::uint64_t usual_frame_size_ = 0;
  // The file is at least this long.
  std::uint64_t known_file_size_ = 0;
};

}  // namespace escrow::storage
