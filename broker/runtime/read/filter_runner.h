// Tries filters on messages, off the core's thread, so that no filter stalls it.
#pragma once

#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "broker/core/core.h"
#include "broker/runtime/group_commit.h"

namespace escrow::runtime {

class FilterRunner {
 public:
  FilterRunner(storage::CommitLog& log, const GroupCommit& commits, Executor& executor,
               core::Core& core)
      : log_(log), commits_(commits), executor_(executor), core_(core) {}

  void Add(core::FilterJob job) { waiting_.push_back(std::move(job)); }
  // Starts the jobs whose messages have reached the disk, or have been mended.
  void Step();

 private:
  struct Run;

  void Start(const std::shared_ptr<Run>& run);

  storage::CommitLog& log_;
  const GroupCommit& commits_;
  Executor& executor_;
  core::Core& core_;
  std::deque<core::FilterJob> waiting_;
  std::vector<std::shared_ptr<Run>> mending_;
};

}  // namespace escrow::runtime
