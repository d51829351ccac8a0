// Gathers what the core writes into batches, and holds its effects back until they are committed.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "broker/runtime/ports.h"
#include "common/units.h"
#include "storage/log/commit_log.h"

namespace escrow::runtime {

// While one batch syncs, the next fills. Nothing waits for a timer.
//
// With replicas, each batch begins a *round* when its write begins, so that they can sync it at the
// same time. So do effects that come with no batch to wait for. A round takes no more effects once
// it has begun, so a replica that echoes it had no later leader when they were decided.
class GroupCommit {
 public:
  using Release = absl::AnyInvocable<void(Effect&&)>;

  // All of the log is committed so far.
  GroupCommit(storage::CommitLog& log, Executor& executor, bool replicated, Release release);

  Extent Add(storage::ItemKind kind, const google::protobuf::MessageLite& item);
  Extent AddBody(absl::string_view content) {
    return open_.batch.Add(storage::ItemKind::kBody, content);
  }
  // Releases the effect once all that has been added so far is committed.
  void ReleaseWhenCommitted(Effect&& effect);

  // Starts to write the open batch, unless it is empty or the one before it is still being written.
  void Write(std::int64_t now_ms);
  // The in-sync replicas have all echoed `round`, and synced the log up to `position`. What is not
  // synced here too stays uncommitted.
  void Confirm(std::uint64_t round, LogPosition position);
  // Has the next batch begin a segment, so that retention can get at the current one.
  void RollSegment() { roll_segment_ = true; }
  // Gives back the buffers of a burst.
  void ReleaseMemory();

  // The content of an item that is not durable yet.
  std::optional<absl::string_view> FindUnsynced(Extent extent) const;
  // Only while it is writing: the batch at durable(), for a replica.
  storage::CopiedBatches CopyUnsynced() const;

  bool is_writing() const { return is_writing_; }
  // Where the open batch begins, and how much it holds.
  LogPosition open_position() const { return open_.batch.header().position; }
  std::size_t open_bytes() const { return open_.batch.header().length; }
  bool has_room() const { return open_bytes() < 8 * kMiB && durable_ - committed_ < 32 * kMiB; }
  bool holds_effects() const {
    return is_writing_ || !open_.batch.empty() || !open_.effects.empty() || !unconfirmed_.empty();
  }
  std::uint64_t round() const { return round_; }
  // The end of what the core has written.
  LogPosition written() const { return open_.batch.end(); }
  // The end of what has been synced here.
  LogPosition durable() const { return durable_; }
  // The end of what may be revealed. Without replicas, that is what is durable.
  LogPosition committed() const { return committed_; }
  // Every effect that came before this position has been released. With replicas it can lag behind
  // committed(), since they may sync a batch before they hear of its round.
  LogPosition released() const { return released_; }
  // After a failed write or sync nothing more is released, and the process has to end.
  const absl::Status& failure() const { return failure_; }

 private:
  struct Stage {
    storage::Batch batch;
    std::vector<Effect> effects;
  };

  struct Round {
    std::uint64_t number = 0;
    LogPosition end{};
    std::vector<Effect> effects;
  };

  void OnWritten();
  void BeginRound(std::vector<Effect>& effects);

  storage::CommitLog& log_;
  Executor& executor_;
  const bool replicated_;
  Release release_;
  Stage open_;
  Stage writing_;
  bool is_writing_ = false;
  bool roll_segment_ = false;
  // Set if the batch that is being written begins a segment.
  std::optional<std::int64_t> segment_created_at_ms_;
  // The job's own until it ends.
  absl::Status write_result_;
  LogPosition durable_;
  LogPosition committed_ = durable_;
  LogPosition released_ = durable_;
  std::uint64_t round_ = 0;
  std::deque<Round> unconfirmed_;
  absl::Status failure_;
};

}  // namespace escrow::runtime
