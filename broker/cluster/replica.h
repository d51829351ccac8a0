// A node's copy of the log with its index and its state, while no runtime has them.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "broker/cluster/ports.h"
#include "broker/runtime/replayer.h"

namespace escrow::cluster {

// The calls that give a status block, and are for jobs. Only Replay() and IndexAndTrim() may run
// beside an append.
class Replica {
 public:
  Replica(std::shared_ptr<storage::CommitLog> log, storage::KeyValueStore& store)
      : log_(std::move(log)), store_(store) {}

  const std::shared_ptr<storage::CommitLog>& log() const { return log_; }
  LogPosition end() const { return log_->tail().end; }
  bool is_empty() const { return end() == log_->start(); }
  // Without `trusted` and `intact`.
  peers::Position PositionIn(std::uint64_t log_id) const;

  // See peers::PeerMessage.
  absl::Status Rewind(const peers::Mark& mark, std::int64_t now_ms);
  absl::Status Reseed(std::uint64_t log_id, LogPosition start, std::int64_t now_ms);
  // Appends the first batch of an epoch.
  absl::Status BeginEpoch(std::uint64_t epoch, const std::string& leader, std::int64_t now_ms);

  // Does a bounded part of what keeps a failover short: applies what is committed to the state,
  // and to the index in memory. Tells whether more is left.
  absl::StatusOr<bool> Replay(LogPosition committed, core::Moment now);
  // The same, and it writes the index and deletes what the leader's retention has given up.
  // ResourceExhausted means that the index has no room; the rest is done all the same.
  absl::StatusOr<bool> IndexAndTrim(LogPosition committed, bool disk_is_short, core::Moment now);
  // Deletes the segments that end by `start`, and has the replay begin anew after them.
  absl::Status GiveUpBefore(LogPosition start);
  absl::Status ClearIndex();

  // Whether it has a state that keeps up with the log. Not beside a job that replays.
  bool is_ready() const { return replayer_ && replayer_->is_ready(); }
  // For a runtime, which changes the index and the state from here on.
  absl::StatusOr<std::unique_ptr<runtime::Replayer>> TakeReplayer();

 private:
  absl::Status OpenReplayer();
  absl::Status Sweep(bool disk_is_short);

  const std::shared_ptr<storage::CommitLog> log_;
  storage::KeyValueStore& store_;
  // Null until it is needed.
  std::unique_ptr<runtime::Replayer> replayer_;
  bool is_index_new_ = false;
  // The floor of the last sweep of the index, and where it has got to if it is under way.
  LogPosition swept_{};
  std::optional<std::string> cursor_;
  bool has_swept_ = false;
};

}  // namespace escrow::cluster
