#include "sdk-common/src/drivers/keepalive.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

namespace escrow::sdk {

void EnableKeepalive(int socket) {
  constexpr int kProbeSeconds = 10;
  constexpr int kTimeoutMs = 30'000;
  int timeout_ms = 0;
  socklen_t size = sizeof timeout_ms;
  if (::getsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, &size) != 0) return;
  if (timeout_ms != 0) return;
  const auto set = [socket](int level, int option, int value) {
    ::setsockopt(socket, level, option, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, kProbeSeconds);
  set(IPPROTO_TCP, TCP_KEEPINTVL, kProbeSeconds);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, kTimeoutMs);
}

}  // namespace escrow::sdk
