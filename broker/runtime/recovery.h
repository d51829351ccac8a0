// From the files to a running state: the log is opened, the index catches up, the core replays.
#pragma once

#include <memory>

#include "broker/core/core.h"
#include "storage/commit_log.h"
#include "storage/index.h"

namespace escrow::runtime {

struct RecoveredLog {
  std::unique_ptr<storage::CommitLog> log;
  // Covers the whole log.
  storage::IndexMark mark;
};

// An index that is missing, outdated, damaged or of another log is built again.
absl::StatusOr<RecoveredLog> RecoverLogAndIndex(storage::FileSystem& files,
                                                storage::KeyValueStore& store,
                                                const storage::LogOptions& options,
                                                std::int64_t now_ms);

// Brings an empty core to the end of the log, from the checkpoint that begins in the batch at
// `checkpoint`, or from the log's first byte if that is 0.
absl::Status ReplayLog(storage::CommitLog& log, LogPosition checkpoint, core::Core& core);

}  // namespace escrow::runtime
