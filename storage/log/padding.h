// Writes frames with the zeros that make their syncs cheaper.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "storage/file_system.h"

namespace escrow::storage {

// The unit in which the kernel reads and writes a file.
inline constexpr std::uint64_t kPageBytes = 4 << 10;

class Padding {
 public:
  static constexpr std::uint64_t kMostBytes = 256 << 10;

  explicit Padding(std::uint64_t segment_size) : segment_size_(segment_size) {}

  // All from `offset` on but the old end mark may be overwritten with zeros, before the frame is.
  absl::Status Write(File& file, std::uint64_t offset, absl::string_view frame);
  void ChangeFile() { size_found_.reset(); }

 private:
  absl::Status ClearLastPage(File& file, std::uint64_t offset, std::uint64_t end) const;
  absl::Status GrowAhead(File& file, std::uint64_t end);

  const std::uint64_t segment_size_;
  // A moving average.
  std::uint64_t usual_frame_size_ = 0;
  // Of the file, before the first write and now.
  std::optional<std::uint64_t> size_found_;
  std::uint64_t size_ = 0;
};

}  // namespace escrow::storage
