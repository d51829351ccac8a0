// Blocking calls, built on the non-blocking ones.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "common/status_macros.h"
#include "sdk-common/src/failure.h"
#include "sdk-common/src/session/session.h"

namespace escrow::sdk {

inline absl::Status RefuseOnIoThread() {
  if (!Session::OnIoThread()) return absl::OkStatus();
  return Failure(ErrorKind::kWouldDeadlock,
                 "a completion callback cannot make a blocking call; use the Async form, or make "
                 "the call from another thread");
}

// Gives `start` a callback that takes a `Result`, and unless `start` fails, waits for it to run.
template <typename Result, typename Start>
Result Await(Start start) {
  ESCROW_RETURN_IF_ERROR(RefuseOnIoThread());
  std::mutex mutex;
  std::condition_variable arrived;
  std::optional<Result> result;
  ESCROW_RETURN_IF_ERROR(start([&](Result outcome) {
    // Notifying under the lock keeps the waiter's variables alive until this is done with them.
    const std::lock_guard lock(mutex);
    result.emplace(std::move(outcome));
    arrived.notify_one();
  }));
  std::unique_lock lock(mutex);
  arrived.wait(lock, [&] { return result.has_value(); });
  return *std::move(result);
}

// Waits for the reply, and gives what `take` makes of it.
template <typename Result, typename Take>
Result Call(Session& session, Request request, Take take) {
  return Await<Result>([&](auto done) {
    request.done = [done, take](const absl::StatusOr<v1::Reply*>& reply) {
      done(reply.ok() ? Result(take(**reply)) : Result(reply.status()));
    };
    return session.Submit(std::move(request)).status();
  });
}

// When a Close with this time-out gives up.
inline Clock::time_point CloseDeadline(std::chrono::milliseconds timeout) {
  return Clock::now() + std::clamp<std::chrono::milliseconds>(timeout, {}, std::chrono::hours(24));
}

// Closes and lets go of what a public handle points to. A handle that is destroyed inside one of
// its own callbacks cannot wait for that callback, so then another thread does the closing.
template <typename Pointer>
void CloseAndRelease(Pointer owned) {
  if (owned == nullptr) return;
  if (KindOf(owned->Close(kDefaultCloseTimeout)) != ErrorKind::kWouldDeadlock) return;
  std::thread([last = std::move(owned)] {
    last->Close(kDefaultCloseTimeout).IgnoreError();
  }).detach();
}

}  // namespace escrow::sdk
