// Passes effects on once their messages have been read from the log.
#pragma once

#include <memory>
#include <vector>

#include "broker/core/core.h"
#include "broker/runtime/group_commit.h"
#include "broker/runtime/ports.h"

namespace escrow::runtime {

// An effect with a message that is being mended from a peer waits for that.
class Loader {
 public:
  Loader(storage::CommitLog& log, const GroupCommit& commits, Executor& executor, EffectSink& sink,
         core::Core& core)
      : log_(log), commits_(commits), executor_(executor), sink_(sink), core_(core) {}

  void Release(Effect&& effect);
  void Step();

 private:
  struct Load;

  void Start(const std::shared_ptr<Load>& load);
  void OnLoaded(const std::shared_ptr<Load>& load);

  storage::CommitLog& log_;
  const GroupCommit& commits_;
  Executor& executor_;
  EffectSink& sink_;
  core::Core& core_;
  // Bounded by what may wait for each session, since their bytes stay charged to it.
  std::vector<std::shared_ptr<Load>> waiting_;
};

}  // namespace escrow::runtime
