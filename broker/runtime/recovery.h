// From the files to a running state: the log is opened, the index catches up, the core replays.
#pragma once

#include <memory>

#include "broker/core/core.h"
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

// Indexes the batches from `mark` on, until one has reached `until`. Gives the highest floor of
// retention that they state. Even after a failure, `mark` is what the store covers.
absl::StatusOr<LogPosition> CatchUp(storage::CommitLog& log, storage::KeyValueStore& store,
                                    LogPosition until, storage::IndexMark& mark);
// The same without writing the index, for a disk that has no room for it.
absl::StatusOr<LogPosition> FindFloor(storage::CommitLog& log, storage::KeyValueStore& store,
                                      LogPosition until, storage::IndexMark& mark);
// Indexes the rest of the log, for which the store has had no room. Gives the last checkpoint.
absl::StatusOr<LogPosition> CatchUpInMemory(storage::CommitLog& log, storage::IndexMark mark,
                                            storage::Index& index);

// Brings an empty core to the end of the log, from the checkpoint that begins in the batch at
// `checkpoint`, or from the log's first byte if that is 0.
absl::Status ReplayLog(storage::CommitLog& log, LogPosition checkpoint, core::Core& core);

}  // namespace escrow::runtime
