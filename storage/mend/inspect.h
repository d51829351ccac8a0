// Checking an open log against its checksums, a stretch at a time. For any thread.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "storage/log/commit_log.h"

namespace escrow::storage {

struct Inspection {
  // The batches are whole up to here.
  LogPosition whole_until{};
  // What is wrong with the batch that begins there, if anything; and its size, if its header tells.
  absl::Status damage;
  std::uint64_t damaged_bytes = 0;
  // The segment's file is missing, or its header is not as it was written.
  bool lacks_header = false;
  // Of the segment's batches.
  LogPosition end{};
  std::uint64_t bytes_read = 0;
};

// Verifies the batches of one segment that begin within `bytes` of the one at `from`, with all
// their items. NotFound if retention has dropped it.
absl::StatusOr<Inspection> Inspect(CommitLog& log, LogPosition from, std::size_t bytes,
                                   OpenMode mode);

// Where the next batch begins that can be found after the damaged one at `position`, or else where
// the segment ends.
absl::StatusOr<LogPosition> SkipDamage(CommitLog& log, LogPosition position);

// Exactly `size` bytes. Zeros stand for those that the file lacks or the disk cannot read.
absl::StatusOr<std::string> ReadWhatIsLeft(File& file, std::uint64_t offset, std::size_t size);

}  // namespace escrow::storage
