// Tries filters on messages, off the core's thread, so that no filter stalls it.
#pragma once

#include <deque>
#include <utility>

#include "broker/core/core.h"
#include "broker/runtime/group_commit.h"

namespace escrow::runtime {

class FilterRunner {
 public:
  FilterRunner(storage::CommitLog& log, const GroupCommit& commits, Executor& executor,
               core::Core& core)
      : log_(log), commits_(commits), executor_(executor), core_(core) {}

  void Add(core::FilterJob job) { waiting_.push_back(std::move(job)); }
  // Starts the jobs whose messages have reached the disk.
  void Step();

 private:
  void Start(core::FilterJob job);

  storage::CommitLog& log_;
  const GroupCommit& commits_;
  Executor& executor_;
  core::Core& core_;
  std::deque<core::FilterJob> waiting_;
};

}  // namespace escrow::runtime
