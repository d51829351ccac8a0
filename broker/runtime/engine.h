// What a host drives: a single broker's runtime, or a node of a cluster.
#pragma once

#include "absl/status/status.h"
#include "broker/core/base/time.h"
#include "broker/runtime/ports.h"

namespace escrow::runtime {

// The host's loop is: SetTime(), the Service calls and job completions at hand, Step(), and then
// sleep until something happens or NextDeadline().
class Engine : public Service {
 public:
  virtual void SetTime(core::Moment now) = 0;
  virtual void Step() = 0;
  virtual core::Deadline NextDeadline() const = 0;

  // For the checker: when to call StartDueChecks() next.
  virtual core::Deadline NextCheckDue() = 0;
  virtual void StartDueChecks() = 0;

  // Refuses new work and ends all waiting. Step on until IsSettled(), then Close().
  virtual void Drain() = 0;
  virtual bool IsSettled() const = 0;
  virtual absl::Status Close() = 0;

  // A write or sync of the log has failed, and the process has to end at once.
  virtual absl::Status log_failure() const = 0;
  // Any other reason why it is of no more use; it can still be drained. A DataLoss is one of the
  // index, which is mended by clearing its store and starting again.
  virtual absl::Status failure() const = 0;
};

}  // namespace escrow::runtime
