#include "broker/host/net/grpc_event_loop.h"

#include <utility>

#include "broker/host/os/clock.h"

namespace escrow::host {
namespace {

// A flood of requests must not keep the first of them from the disk, nor replies from clients.
constexpr core::Millis kMaxPollTime(1);

gpr_timespec ToTimespec(core::Deadline deadline) {
  if (deadline == core::kNever) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  const core::Deadline now = Now().steady;
  if (deadline <= now) return gpr_inf_past(GPR_CLOCK_MONOTONIC);
  return gpr_time_from_millis((deadline - now).count(), GPR_TIMESPAN);
}

}  // namespace

void GrpcEventLoop::Post(Task task) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  posted_.push_back(std::move(task));
  if (posted_.size() == 1) alarm_.Set(&queue_, gpr_inf_past(GPR_CLOCK_MONOTONIC), &woken_);
}

void GrpcEventLoop::RunPosted() {
  std::unique_lock lock(mutex_);
  std::vector<Task> tasks = std::exchange(posted_, {});
  lock.unlock();
  for (Task& task : tasks) task();
}

bool GrpcEventLoop::Poll(core::Deadline deadline, absl::FunctionRef<void()> on_wake) {
  void* tag = nullptr;
  bool ok = false;
  const auto next = [&](gpr_timespec until) {
    return queue_.AsyncNext(&tag, &ok, until) == grpc::CompletionQueue::GOT_EVENT;
  };
  bool has_event = next(ToTimespec(deadline));
  on_wake();
  const auto ends_at = std::chrono::steady_clock::now() + kMaxPollTime;
  for (; has_event; has_event = next(gpr_inf_past(GPR_CLOCK_MONOTONIC))) {
    (*static_cast<api::Completion*>(tag))(ok);
    if (std::chrono::steady_clock::now() >= ends_at) return true;
  }
  return false;
}

void GrpcEventLoop::Close() {
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }
  queue_.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue_.Next(&tag, &ok)) (*static_cast<api::Completion*>(tag))(ok);
}

}  // namespace escrow::host
