// How much of the disk is left, without asking the system at every request.
#pragma once

#include <cstdint>
#include <string>

#include "broker/core/moment.h"
#include "broker/runtime/group_commit.h"
#include "broker/runtime/options.h"

namespace escrow::runtime {

class DiskGauge {
 public:
  DiskGauge(storage::FileSystem& files, const storage::CommitLog& log, const GroupCommit& commits,
            const Options& options)
      : files_(files),
        log_(log),
        commits_(commits),
        directory_(options.log.directory),
        chosen_reserve_(options.retention.disk_reserve) {}

  // Measures, unless the last measurement is recent.
  void Refresh(core::Deadline now);

  // Counts as used what the core has written since.
  std::uint64_t free_bytes() const {
    return free_ - std::min(free_, commits_.written() - measured_at_);
  }
  std::uint64_t reserve() const { return reserve_; }
  bool is_short() const { return free_bytes() < reserve_; }

 private:
  storage::FileSystem& files_;
  const storage::CommitLog& log_;
  const GroupCommit& commits_;
  const std::string directory_;
  const std::uint64_t chosen_reserve_;

  core::Deadline next_measurement_;
  LogPosition measured_at_{};
  std::uint64_t free_ = 0;
  std::uint64_t reserve_ = 0;
};

}  // namespace escrow::runtime
