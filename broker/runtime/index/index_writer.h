// Moves the index's recent entries from memory to its store, every so often.
#pragma once

#include <memory>

#include "broker/core/base/time.h"
#include "broker/runtime/group_commit.h"
#include "storage/index/index.h"

namespace escrow::runtime {

// Between attempts to write to a store that has no room.
inline constexpr core::Millis kRetryDelayWithoutRoom = std::chrono::seconds(1);

class IndexWriter {
 public:
  // `mark` is what the store covers.
  IndexWriter(storage::Index& index, storage::KeyValueStore& store, Executor& executor,
              storage::IndexMark mark, core::Millis period)
      : index_(index), store_(store), executor_(executor), stored_(mark), period_(period) {}

  // `checkpoint` is the last whole one that the core has written.
  void Step(const GroupCommit& log, LogPosition checkpoint, core::Deadline now);
  core::Deadline NextDeadline() const { return layer_ ? retry_at_ : due_; }
  // Has the next layer written without waiting for the period to pass.
  void FlushSoon() { flush_soon_ = true; }

  const storage::IndexMark& stored() const { return stored_; }
  // The disk has no room for the next layer, so the entries stay in memory.
  bool lacks_room() const { return absl::IsResourceExhausted(last_result_); }
  const absl::Status& failure() const { return failure_; }

 private:
  void OnWritten(core::Deadline began);

  storage::Index& index_;
  storage::KeyValueStore& store_;
  Executor& executor_;
  storage::IndexMark stored_;
  const core::Millis period_;

  core::Deadline due_ = core::kNever;
  bool flush_soon_ = false;
  // Frozen, and waiting for its part of the log to be committed or for the store.
  std::shared_ptr<const storage::IndexLayer> layer_;
  bool is_writing_ = false;
  core::Deadline retry_at_ = core::kNever;
  // The job's own until it ends.
  absl::Status write_result_;
  absl::Status last_result_;
  absl::Status failure_;
};

}  // namespace escrow::runtime
