// The thread that polls gRPC and owns the runtime sleeps and wakes here.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/grpcpp.h>

#include <mutex>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "broker/api/completion.h"
#include "broker/core/moment.h"

namespace escrow::host {

class EventLoop {
 public:
  using Task = absl::AnyInvocable<void()>;

  explicit EventLoop(grpc::ServerCompletionQueue& queue) : queue_(queue) {}

  // Has the loop's thread run the task. For any thread, until Close().
  void Post(Task task);

  // Waits for an event or the deadline, calls `on_wake`, and handles the events at hand. Tells
  // whether it broke off, because they took too long.
  bool Turn(core::Deadline deadline, absl::FunctionRef<void()> on_wake);
  // Once the server has shut down: handles the remaining events.
  void Close();

 private:
  void RunPosted();

  grpc::ServerCompletionQueue& queue_;
  api::Completion woken_ = [this](bool /*ok*/) { RunPosted(); };

  std::mutex mutex_;
  grpc::Alarm alarm_;
  std::vector<Task> posted_;
  bool closed_ = false;
};

}  // namespace escrow::host
