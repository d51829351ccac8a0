// Brings the index and the state up to a log: at once for a restart, or piece by piece on a
// follower, which then has little left to do when it is elected.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "broker/core/apply/apply.h"
#include "storage/index/index.h"
#include "storage/log/commit_log.h"

namespace escrow::runtime {

// The index goes first, since it finds the last whole checkpoint. The state begins there, and
// nothing further is read until it has caught up. From then on one reading serves both.
//
// Its calls block, and are for one thread at a time. A call that has failed to read the log
// may be repeated.
class Replayer {
 public:
  struct Result {
    std::shared_ptr<storage::CommitLog> log;
    std::unique_ptr<core::StateMachine> machine;
    // It has in memory what lies after `stored`.
    std::unique_ptr<storage::Index> index;
    storage::IndexMark stored;
    // The last whole one.
    LogPosition checkpoint{};
    std::uint64_t checkpoint_bytes = 0;
  };

  // `stored` is what the store covers.
  Replayer(std::shared_ptr<storage::CommitLog> log, storage::KeyValueStore& store,
           storage::IndexMark stored);

  // Does a bounded part of the way to `until`, which is committed. Tells whether more is left.
  absl::StatusOr<bool> Advance(LogPosition until, core::Moment now);
  // Goes to the end of the log with the index alone, and stores that.
  absl::Status IndexAll();
  // Goes to the end of the log. Nothing may be called afterwards.
  absl::StatusOr<Result> Finish(core::Moment now);

  // Writes the index's new entries. If the store has no room for them, they are dropped, and the
  // state goes on alone until ResumeIndexing(), which tells whether that was so.
  absl::Status StoreIndex();
  bool ResumeIndexing() { return std::exchange(lacks_room_, false); }
  bool lacks_room() const { return lacks_room_; }

  const storage::IndexMark& stored() const { return stored_; }
  // Of the log, what is indexed in memory only.
  std::uint64_t unstored_bytes() const { return indexed_.covered - stored_.covered; }
  // The furthest that it has read, and the highest floor of retention that it has met.
  const storage::IndexMark& scanned() const { return scanned_; }
  LogPosition floor() const { return floor_; }
  // Whether neither the state nor the index is still being rebuilt.
  bool is_ready() const {
    return machine_ && applied_ == scanned_.covered && indexed_.covered == scanned_.covered;
  }

 private:
  // Where the part that is furthest behind goes on.
  LogPosition Next() const;
  absl::Status ScanSome(LogPosition until, core::Moment now);
  // Gives the work that it was.
  absl::StatusOr<std::uint64_t> Visit(const storage::BatchHeader& batch,
                                      std::span<const storage::Item> items, core::Moment now);
  void Apply(const v1::records::Record& record, Extent extent, core::Moment now);
  absl::Status StoreIndexIfLarge();
  void BeginState(core::Moment now);
  void DropStateIfClockWasSet(core::Moment now);

  std::shared_ptr<storage::CommitLog> log_;
  storage::KeyValueStore& store_;

  // Each of these reaches at least as far as the one before.
  storage::IndexMark stored_;
  storage::IndexMark indexed_;
  storage::IndexMark scanned_;
  std::unique_ptr<storage::Index> index_;
  bool lacks_room_ = false;
  LogPosition floor_{};

  // Null until the index has caught up.
  std::unique_ptr<core::StateMachine> machine_;
  // Never before the checkpoint of `scanned_`, nor after its end.
  LogPosition applied_{};
  // Of the checkpoint that it begins with.
  bool awaits_head_ = false;
  bool awaits_chunks_ = false;
  core::Moment begun_at_;
  core::Deadline next_attempt_;
  // Of the last whole checkpoint, and of the last that has begun.
  std::uint64_t checkpoint_bytes_ = 0;
  std::uint64_t open_checkpoint_bytes_ = 0;
};

}  // namespace escrow::runtime
