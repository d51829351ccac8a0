// Writes live bodies forward, a few megabytes at a time, so that their segment can go.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "broker/core/retention/liveness.h"
#include "broker/runtime/group_commit.h"

namespace escrow::runtime {

class Relocator {
 public:
  Relocator(storage::CommitLog& log, GroupCommit& commits, Executor& executor,
            core::RetentionRules& rules)
      : log_(log), commits_(commits), executor_(executor), rules_(rules) {}

  void Begin(const std::vector<core::LiveBody>& bodies) {
    left_.assign(bodies.begin(), bodies.end());
  }
  bool is_busy() const { return !left_.empty(); }

  // Fails, and forgets what is left, if a read fails or `free_bytes` are too few to go on.
  absl::Status Step(std::uint64_t free_bytes);

 private:
  absl::Status Read(std::uint64_t free_bytes);
  absl::Status Write();

  storage::CommitLog& log_;
  GroupCommit& commits_;
  Executor& executor_;
  core::RetentionRules& rules_;

  std::deque<core::LiveBody> left_;
  bool is_reading_ = false;
  // Of the first of those left. The job's own while it runs.
  std::vector<absl::StatusOr<std::string>> contents_;
};

}  // namespace escrow::runtime
