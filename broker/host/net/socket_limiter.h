// Keeps the clients' sockets within their limit, so that the log and the index have descriptors.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "broker/core/base/time.h"

namespace escrow::host {

// Counts sockets that gRPC closes without telling. A descriptor that has been closed, or used
// again, no longer has the inode that it came with.
class SocketLimiter {
 public:
  // So many may be open beyond the limit: they have been shut down, and are yet to be closed.
  static constexpr std::size_t kMaxClosing = 16;

  explicit SocketLimiter(std::size_t most) : most_(most) {}

  // While this is false, new connections have to wait in the kernel's queue.
  bool MayAccept();
  // At the limit, the connection without a call that has been silent longest makes way. False if
  // all have a call.
  bool Admit(int socket);

 private:
  struct Socket {
    int descriptor = -1;
    ino_t inode = 0;
    std::uint16_t peer_port = 0;
    std::uint32_t silent_ms = 0;
  };

  void Recount();
  bool MakeRoom();

  const std::size_t most_;
  std::unordered_map<int, Socket> open_;
  std::vector<Socket> closing_;
  // The next to make way is last. Finding them takes a pass over all, so one pass finds many.
  std::vector<Socket> idle_;
  core::Deadline recount_at_;
};

}  // namespace escrow::host
