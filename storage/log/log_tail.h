// Finding where the log ends after a crash, and telling a torn tail from corruption.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/log/log_options.h"
#include "storage/log/segment_reader.h"

namespace escrow::storage {

struct LogTail {
  // After the last whole batch.
  LogPosition end{};
  // The start of the frame that `end` closes, which may have been read from the page cache only.
  // FindTail() gives `end` if that frame is known to be durable, like the empty frame of a seal.
  LogPosition last_frame{};
  // The last batch's epoch and the next batch's index; 0 if the segment does not tell.
  std::uint64_t epoch = 0;
  std::uint64_t next_index = 0;
  // Whether what follows `end` is the wreck of a write that was never acknowledged.
  bool torn = false;
};

// The latest position that a header at or after `from` proves to have been durable.
absl::StatusOr<LogPosition> DurableByLaterFrames(SegmentReader& reader, LogPosition from);

// Examines the last segment. Only its last frame can have been unsynced, and that frame's pages may
// have landed in any order. So damage is a DataLoss error if anything proves that the place was
// once durable: a later frame, or `known_durable`. A damaged body there is left to its readers.
// `passed_over` gets the damaged places that `at_damage` has let it go past.
absl::StatusOr<LogTail> FindTail(SegmentReader& reader, LogPosition known_durable,
                                 AtDamage at_damage, std::vector<LogPosition>& passed_over);

}  // namespace escrow::storage
