// Decides when a checkpoint is written, and spreads it over batches.
#pragma once

#include <cstdint>
#include <optional>

#include "broker/core/core.h"
#include "broker/runtime/group_commit.h"

namespace escrow::runtime {

class Checkpointer {
 public:
  // One is due after `least_log` bytes.
  Checkpointer(core::Core& core, const GroupCommit& log, std::uint64_t least_log)
      : core_(core), log_(log), least_log_(least_log) {}

  // Recovery has found that the last whole one begins here, and has this size.
  void ResumeAfter(LogPosition last, std::uint64_t bytes) {
    last_ = last;
    bytes_ = bytes;
  }

  // Writes the next part of a checkpoint, if one is under way or due. On a short disk, only one
  // that is needed is due.
  void Step(bool may_begin, bool disk_is_short, core::Deadline now);
  core::Deadline NextDeadline() const {
    return under_way_ && !log_.is_writing() ? next_part_ : core::kNever;
  }
  // Makes one due, unless the last begins at or after `position`.
  void NeedFrom(LogPosition position) { needed_from_ = std::max(needed_from_, position); }

  LogPosition last() const { return last_; }

 private:
  core::Core& core_;
  const GroupCommit& log_;
  const std::uint64_t least_log_;
  LogPosition last_{};
  LogPosition needed_from_{};
  std::uint64_t bytes_ = 0;
  std::optional<core::Checkpoint> under_way_;
  core::Deadline next_part_;
};

}  // namespace escrow::runtime
