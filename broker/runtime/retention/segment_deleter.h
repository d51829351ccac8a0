// Deletes the files and index rows that retention has given up, once no restart can need them.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "broker/runtime/index/index_writer.h"

namespace escrow::runtime {

inline constexpr std::size_t kRowsPerSweepJob = 4096;

// A sweep reads the whole index, so it waits until a good part of that is outdated.
bool IsSweepDue(LogPosition swept, LogPosition dropped, LogPosition indexed);

class SegmentDeleter {
 public:
  SegmentDeleter(storage::CommitLog& log, storage::KeyValueStore& store, Executor& executor,
                 IndexWriter& index)
      : log_(log), store_(store), executor_(executor), index_(index) {}

  // The log before `floor` has been given up, by a record that ends at `written`.
  void Schedule(LogPosition floor, LogPosition written) { trims_.push_back({floor, written}); }
  // Keeps the files from `position` on until the deadline, in place of any earlier hold.
  void Hold(LogPosition position, core::Deadline until);

  // `checkpoint` is the last whole one that the core has written.
  void Step(const GroupCommit& commits, LogPosition checkpoint, bool disk_is_short,
            core::Deadline now);
  core::Deadline NextDeadline() const {
    return std::min(held_from_ ? held_until_ : core::kNever, retry_at_.value_or(core::kNever));
  }

  bool is_held() const { return held_from_.has_value(); }
  // Where the log begins, once the deletion under way is done.
  LogPosition start() const { return std::max(dropped_, log_.start()); }
  const absl::Status& log_failure() const { return log_failure_; }
  const absl::Status& index_failure() const { return index_failure_; }

 private:
  struct Trim {
    LogPosition floor{};
    LogPosition written{};
    // The end of the log when it first had a whole checkpoint from `floor` on.
    std::optional<LogPosition> checkpointed;
  };

  LogPosition TakeDueTrims(const GroupCommit& commits, LogPosition checkpoint);
  void Drop(LogPosition floor, bool may_recycle, core::Deadline now);
  void Sweep(core::Deadline now);
  void Compact(core::Deadline now);
  // Whether a job that began then has changed the store.
  bool OnStoreChanged(const absl::Status& result, core::Deadline began);

  storage::CommitLog& log_;
  storage::KeyValueStore& store_;
  Executor& executor_;
  IndexWriter& index_;

  std::deque<Trim> trims_;
  std::optional<LogPosition> held_from_;
  core::Deadline held_until_;
  bool busy_ = false;
  LogPosition dropped_{};
  // A full disk has kept some of the files before that.
  bool owes_drop_ = false;
  // The floor of the last sweep, and where it has got to if it is under way.
  LogPosition swept_{};
  std::optional<std::string> cursor_;
  // Rows have been swept since the store was last compacted.
  bool has_swept_ = false;
  std::optional<core::Deadline> retry_at_;
  absl::Status log_failure_;
  absl::Status index_failure_;
};

}  // namespace escrow::runtime
