// The one thread that owns the engine and the sessions, as other threads see it.
#pragma once

#include "absl/functional/any_invocable.h"

namespace escrow::host {

class EventLoop {
 public:
  using Task = absl::AnyInvocable<void()>;

  virtual ~EventLoop() = default;

  // Has the loop's thread run the task. For any thread; once the loop has ended, it is dropped.
  virtual void Post(Task task) = 0;
};

}  // namespace escrow::host
