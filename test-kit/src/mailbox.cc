#include "test-kit/src/mailbox.h"

#include <algorithm>
#include <utility>

namespace escrow::testing {

void Mailbox::Post(Event event, std::string frame) {
  const std::lock_guard lock(mutex_);
  events_.emplace_back(event, std::move(frame));
  posted_.notify_one();
}

void Mailbox::PostLost(std::uint64_t request_id) {
  {
    const std::lock_guard lock(mutex_);
    lost_.push_back(request_id);
  }
  Post(Event::kNone);
}

Mailbox::Event Mailbox::Wait(std::chrono::steady_clock::time_point until, std::string& frame) {
  std::unique_lock lock(mutex_);
  // Some builds of libstdc++ overflow on the end of time, and return at once.
  until = std::min(until, std::chrono::steady_clock::now() + std::chrono::hours(1));
  if (!posted_.wait_until(lock, until, [this] { return !events_.empty(); })) return Event::kNone;
  const Event event = events_.front().first;
  frame = std::move(events_.front().second);
  events_.pop_front();
  return event;
}

std::vector<std::uint64_t> Mailbox::TakeLost() {
  const std::lock_guard lock(mutex_);
  return std::exchange(lost_, {});
}

}  // namespace escrow::testing
