// Mending an open log with the bytes of another copy. For one thread at a time, beside readers, the
// writer and retention.
//
// Files are mended in place. Whatever was whole is written again as it was, so a crash at any point
// leaves no more damage than there was before.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "storage/log/commit_log.h"

namespace escrow::storage {

struct Excerpt {
  // Empty if the log does not have the place.
  CopiedBatches copy;
  // Its first batch is not whole here either.
  bool is_damaged = false;
};

// What the other copy sends: `bytes` from the batch at `from` on, as they are, and more if that
// batch is larger. They end with its segment.
absl::StatusOr<Excerpt> ReadForPeer(CommitLog& log, LogPosition from, std::uint64_t bytes);

// Where the first batch of `copy` begins that is damaged or cut short, or else where it ends.
LogPosition WholeUntil(const CopiedBatches& copy);

struct Mending {
  // The batches are whole up to here now.
  LogPosition whole_until{};
};

// Takes from `copy` the headers and items that are whole there and not here, up to `until`, and
// syncs them. The caller knows both logs to be the same that far. If their batch headers say
// otherwise, nothing is written.
absl::StatusOr<Mending> Mend(CommitLog& log, const CopiedBatches& copy, LogPosition until);

// Writes the header of the segment that holds `position` again, into a new file if need be.
absl::Status MendHeader(CommitLog& log, LogPosition position);

}  // namespace escrow::storage
