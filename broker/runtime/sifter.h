// Tries filters on messages, off the core's thread, so that no filter stalls it.
#pragma once

#include <deque>
#include <utility>

#include "broker/core/core.h"
#include "broker/runtime/group_commit.h"

namespace escrow::runtime {

class Sifter {
 public:
  Sifter(storage::CommitLog& log, const GroupCommit& commits, Executor& executor, core::Core& core)
      : log_(log), commits_(commits), executor_(executor), core_(core) {}

  void Add(core::Sift sift) { waiting_.push_back(std::move(sift)); }
  // Starts the sifts whose messages have reached the disk.
  void Step();

 private:
  void Start(core::Sift sift);

  storage::CommitLog& log_;
  const GroupCommit& commits_;
  Executor& executor_;
  core::Core& core_;
  std::deque<core::Sift> waiting_;
};

}  // namespace escrow::runtime
