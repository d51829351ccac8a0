// How much of the disk is left, and how much of that the broker needs for its own writes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "broker/core/retention/disk_room.h"
#include "broker/runtime/group_commit.h"
#include "broker/runtime/retention/free_space.h"
#include "storage/index/index.h"

namespace escrow::runtime {

// What an in-sync follower has reported of its disk.
struct FollowerDisk {
  std::string node;
  // Its log begins here, and could grow to there.
  LogPosition start{};
  LogPosition room_until{};
};

// In a cluster, the reserve is kept on the fullest of the in-sync nodes' disks.
class DiskGauge {
 public:
  struct Parts {
    storage::FileSystem& files;
    storage::CommitLog& log;
    const GroupCommit& commits;
    const storage::KeyValueStore& store;
    const storage::Index& index;
    const core::State& state;
  };

  DiskGauge(Parts parts, const Options& options)
      : parts_(parts),
        space_(parts.files, options),
        is_reserve_fixed_(options.retention.disk_reserve > 0) {}

  // Measures, unless the last measurement is recent and little has been written since.
  void Refresh(core::Deadline now);
  void SetFullestFollower(std::optional<FollowerDisk> disk) { follower_ = std::move(disk); }

  // Both count as used what the core has written since. The second counts as free the log before
  // `floor`, which is about to be deleted.
  std::uint64_t free_bytes() const { return std::min(own_free_bytes(), follower_free_bytes()); }
  std::uint64_t FreeBytesAfterDeleting(LogPosition floor) const;
  // Null if this node's own disk is the fullest.
  const std::string* fuller_node() const {
    return follower_ && follower_free_bytes() < own_free_bytes() ? &follower_->node : nullptr;
  }
  // The base, and what the index and the backlog are going to take.
  std::uint64_t reserve() const { return base_reserve() + for_index_ + for_backlog_; }
  std::uint64_t base_reserve() const;
  bool is_short() const { return free_bytes() < reserve(); }
  core::DiskRoom room() const;

  bool has_room_for_checkpoint() const;
  // Leaves room for decisions, acks, and the checkpoint that has to follow.
  std::uint64_t room_for_moves() const;

 private:
  std::uint64_t own_free_bytes() const;
  std::uint64_t follower_free_bytes() const;

  const Parts parts_;
  FreeSpace space_;
  const bool is_reserve_fixed_;
  std::optional<FollowerDisk> follower_;

  core::Deadline next_measurement_;
  LogPosition next_measurement_in_{};
  core::Deadline next_count_;
  LogPosition measured_at_{};
  std::uint64_t for_index_ = 0;
  std::uint64_t for_backlog_ = 0;
};

}  // namespace escrow::runtime
