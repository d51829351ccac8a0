// gRPC writes each unary reply by itself, and one sync releases many. TCP_CORK makes those of one
// connection share packets, which spares both ends a wake-up for each.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "absl/container/flat_hash_map.h"

namespace escrow::api::rocketmq {

// gRPC does not tell a call's socket, so it is found by the peer's port. A wrong guess does no
// harm: that socket is corked for the same instant, or is none.
class ReplyCoalescer {
 public:
  // From any thread.
  void OnConnection(int socket);

  void BeforeReply(std::uint16_t peer_port);
  // Lets the replies go. Must come before the loop waits for anything.
  void Flush();

 private:
  // 0 for none.
  std::array<std::atomic<int>, 1 << 16> sockets_by_port_{};
  // Since the last Flush(), by socket.
  absl::flat_hash_map<int, int> replies_;
};

}  // namespace escrow::api::rocketmq
