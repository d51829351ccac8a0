// The thread that polls gRPC and owns the runtime sleeps and wakes here.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/grpcpp.h>

#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "broker/api/grpc/completion.h"
#include "broker/core/base/time.h"
#include "broker/host/loop/event_loop.h"

namespace escrow::host {

class GrpcEventLoop final : public EventLoop {
 public:
  explicit GrpcEventLoop(grpc::ServerCompletionQueue& queue) : queue_(queue) {}

  void Post(Task task) override;

  // Waits for an event or the deadline, calls `on_wake`, and handles the events at hand. Tells
  // whether it broke off, because they took too long.
  bool Poll(core::Deadline deadline, absl::FunctionRef<void()> on_wake);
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
