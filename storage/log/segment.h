// One file of the commit log.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/extent.h"
#include "storage/file_system.h"

namespace escrow::storage {

// The newest layout of the data directory that this build reads, and the one that it writes.
inline constexpr std::uint32_t kFormatVersion = 3;
inline constexpr std::size_t kSegmentHeaderSize = 64;

// The refusal of data at `path` that a later release wrote.
absl::Status NewerFormatError(const std::string& path, std::uint32_t version);

struct Segment {
  std::string path;
  // The position of the first byte after the header.
  LogPosition base{};
  // Tells this log from any other.
  std::uint64_t log_id = 0;
  // Differs for each use of a file, so that neither what a recycled file held before nor a message
  // that imitates a batch can pass for one.
  std::uint32_t salt = 0;
  std::int64_t created_at_ms = 0;

  std::uint64_t FileOffset(LogPosition position) const {
    return kSegmentHeaderSize + (position - base);
  }
  // A DataLoss error that names this file and the offset in it.
  absl::Status DamageAt(LogPosition position, absl::string_view what) const;

  std::string EncodeHeader() const;
};

std::string SegmentPath(const std::string& directory, LogPosition base);
absl::Status MissingFileError(const Segment& segment);
// The base that a file's name states, if it is the name of a segment.
std::optional<LogPosition> SegmentBase(absl::string_view name);

absl::StatusOr<Segment> ReadSegmentHeader(File& file, const std::string& path);

// The segments of a log directory, oldest first. Fails if one is damaged, missing or foreign.
absl::StatusOr<std::vector<Segment>> ListSegments(FileSystem& files, const std::string& directory);

}  // namespace escrow::storage
