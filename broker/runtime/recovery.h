// Opens the log, and finds how far its index can be trusted. replayer.h goes on from there.
#pragma once

#include <memory>

#include "storage/index/index.h"
#include "storage/log/commit_log.h"

namespace escrow::runtime {

struct RecoveredLog {
  std::shared_ptr<storage::CommitLog> log;
  // How far the index covers it.
  storage::IndexMark mark;
};

// With these two, an index that is missing, outdated, damaged or of another log is cleared.
absl::StatusOr<RecoveredLog> OpenLog(storage::FileSystem& files, storage::KeyValueStore& store,
                                     const storage::LogOptions& options, std::int64_t now_ms);
absl::StatusOr<storage::IndexMark> MarkFor(const storage::CommitLog& log,
                                           storage::KeyValueStore& store);

}  // namespace escrow::runtime
