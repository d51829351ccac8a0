// Passes effects on once their messages have been read from the log.
#pragma once

#include <memory>
#include <vector>

#include "broker/core/core.h"
#include "broker/runtime/group_commit.h"
#include "broker/runtime/ports.h"
#include "broker/runtime/read/catch_up_pacer.h"

namespace escrow::runtime {

// An effect with a message that is being mended from a peer waits for that, and a pull of a
// backlog waits for its turn.
class Loader {
 public:
  Loader(storage::CommitLog& log, const GroupCommit& commits, Executor& executor, EffectSink& sink,
         core::Core& core, const CatchUpOptions& catch_up)
      : log_(log),
        commits_(commits),
        executor_(executor),
        sink_(sink),
        core_(core),
        backlog_distance_(catch_up.distance),
        pacer_(catch_up) {}

  void Release(Effect&& effect, core::Deadline now);
  void OnMessageWritten(Extent body, core::Deadline now) {
    pacer_.OnMessageWritten(body.size, now);
  }
  void Step(core::Deadline now);
  core::Deadline NextDeadline() const { return pacer_.NextDeadline(); }

 private:
  struct Load;

  // From the oldest of its messages to the end of the log.
  std::uint64_t DistanceOf(const Effect& effect) const;
  void Start(const std::shared_ptr<Load>& load);
  void OnLoaded(const std::shared_ptr<Load>& load);

  storage::CommitLog& log_;
  const GroupCommit& commits_;
  Executor& executor_;
  EffectSink& sink_;
  core::Core& core_;
  const std::uint64_t backlog_distance_;
  CatchUpPacer pacer_;
  // Bounded by what may wait for each session, since their bytes stay charged to it.
  std::vector<std::shared_ptr<Load>> waiting_;
};

}  // namespace escrow::runtime
