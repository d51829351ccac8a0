// Tells the loop which sockets are ready. The loop sleeps in gRPC, so a thread has to wake it.
#pragma once

#include <cstdint>
#include <functional>
#include <thread>

#include "absl/functional/function_ref.h"

namespace escrow::api::rocketmq::remoting {

// The thread touches no socket, and wakes once for all that become ready between two polls.
class Poller {
 public:
  // `wake` is called on that thread, and has to bring about one call of Poll().
  explicit Poller(std::function<void()> wake);
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  ~Poller();

  // Until it is closed. Only changes are reported, so read and write until the socket would block.
  bool Watch(int socket, std::uint64_t id) const;
  // Never blocks.
  void Poll(absl::FunctionRef<void(std::uint64_t id, bool has_hung_up)> on_ready) const;

 private:
  // An epoll set, and another with that and `stop_`, on which the thread sleeps.
  const int sockets_;
  const int outer_;
  const int stop_;
  std::thread thread_;
};

}  // namespace escrow::api::rocketmq::remoting
