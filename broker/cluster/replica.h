// A node's copy of the log with its index, while no runtime has them.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "broker/cluster/ports.h"
#include "storage/index/index.h"
#include "storage/log/commit_log.h"

namespace escrow::cluster {

// The calls that give a status block, and are for jobs. Only IndexAndTrim() may run beside an
// append.
class Replica {
 public:
  Replica(std::shared_ptr<storage::CommitLog> log, storage::KeyValueStore& store)
      : log_(std::move(log)), store_(store) {}

  const std::shared_ptr<storage::CommitLog>& log() const { return log_; }
  LogPosition end() const { return log_->tail().end; }
  bool is_empty() const { return end() == log_->start(); }
  // Without `trusted`.
  peers::Position PositionIn(std::uint64_t log_id) const;

  // See peers::PeerMessage.
  absl::Status Rewind(const peers::Mark& mark, std::int64_t now_ms);
  absl::Status Reseed(std::uint64_t log_id, LogPosition start, std::int64_t now_ms);
  // Appends the first batch of an epoch.
  absl::Status BeginEpoch(std::uint64_t epoch, const std::string& leader, std::int64_t now_ms);

  // Does a bounded part of what keeps a failover short and the disk from filling: indexes what is
  // committed, and deletes what the leader's retention has given up. Tells whether more is left.
  // ResourceExhausted means that the index has no room; the deleting is done all the same.
  absl::StatusOr<bool> IndexAndTrim(LogPosition committed, bool disk_is_short);
  absl::Status ClearIndex();
  // A runtime is about to write the index, so what is known of that will not hold.
  void ForgetIndex() { mark_ = scanned_ = std::nullopt; }

 private:
  absl::StatusOr<bool> TrimWithoutIndex(LogPosition committed);
  absl::Status Sweep(bool disk_is_short);

  const std::shared_ptr<storage::CommitLog> log_;
  storage::KeyValueStore& store_;
  std::optional<storage::IndexMark> mark_;
  // How far the log has been searched for trims while the index had no room.
  std::optional<storage::IndexMark> scanned_;
  bool is_index_new_ = false;
  LogPosition floor_{};
  // The floor of the last sweep of the index, and where it has got to if it is under way.
  LogPosition swept_{};
  std::optional<std::string> cursor_;
  bool has_swept_ = false;
};

}  // namespace escrow::cluster
