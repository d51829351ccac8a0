// The way from the in-process broker to one client's I/O thread.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "sdk-common/src/session/transport.h"

namespace escrow::testing {

// Thread-safe.
class Mailbox {
 public:
  using Event = sdk::Transport::Event;

  void Post(Event event, std::string frame = "");
  void PostLost(std::uint64_t request_id);

  // With `kFrame`, sets `frame`.
  Event Wait(std::chrono::steady_clock::time_point until, std::string& frame);
  std::vector<std::uint64_t> TakeLost();

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<std::pair<Event, std::string>> events_;
  std::vector<std::uint64_t> lost_;
};

}  // namespace escrow::testing
