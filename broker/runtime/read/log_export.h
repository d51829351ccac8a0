// Serves the committed bytes of the log, for backups.
#pragma once

#include "broker/core/core.h"
#include "broker/runtime/retention/segment_deleter.h"

namespace escrow::runtime {

class LogExport {
 public:
  LogExport(storage::CommitLog& log, const GroupCommit& commits, Executor& executor,
            core::Core& core, SegmentDeleter& deleter)
      : log_(log), commits_(commits), executor_(executor), core_(core), deleter_(deleter) {}

  // Fills `reply` and answers with it later, unless it refuses.
  core::Refusal Read(SessionId session, const v1::ReadLogRequest& request, v1::Reply reply,
                     core::Deadline now);

 private:
  storage::CommitLog& log_;
  const GroupCommit& commits_;
  Executor& executor_;
  core::Core& core_;
  SegmentDeleter& deleter_;
  bool is_reading_ = false;
};

}  // namespace escrow::runtime
