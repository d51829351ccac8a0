// Serves the committed bytes of the log, for backups.
#pragma once

#include "broker/core/core.h"
#include "broker/runtime/disposal.h"

namespace escrow::runtime {

class LogExport {
 public:
  LogExport(storage::CommitLog& log, const GroupCommit& commits, Executor& executor,
            core::Core& core, Disposal& disposal)
      : log_(log), commits_(commits), executor_(executor), core_(core), disposal_(disposal) {}

  // Fills `reply` and answers with it later, unless it refuses.
  core::Refusal Read(SessionId session, const v1::ReadLogRequest& request, v1::Reply reply,
                     core::Deadline now);

 private:
  storage::CommitLog& log_;
  const GroupCommit& commits_;
  Executor& executor_;
  core::Core& core_;
  Disposal& disposal_;
  bool is_reading_ = false;
};

}  // namespace escrow::runtime
