#include "broker/host/os/service_manager.h"

#include <glog/logging.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <string>
#include <thread>

namespace escrow::host {
namespace {

// False if it would have had to wait.
bool TellServiceManager(absl::string_view state, int flags) {
  const absl::string_view path = absl::NullSafeStringView(std::getenv("NOTIFY_SOCKET"));
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) return true;
  path.copy(address.sun_path, path.size());
  if (path.front() == '@') address.sun_path[0] = '\0';  // An abstract address.
  const int socket = ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const ssize_t sent =
      ::sendto(socket, state.data(), state.size(), flags, reinterpret_cast<sockaddr*>(&address),
               static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
  const bool is_full = sent < 0 && errno == EAGAIN;
  PLOG_IF(WARNING, sent < 0 && !is_full) << "The service manager cannot be told " << state;
  ::close(socket);
  return !is_full;
}

}  // namespace

void NotifyServiceManager(absl::string_view state) {
  if (TellServiceManager(state, MSG_DONTWAIT)) return;
  // One that is only busy still has to learn it.
  std::thread([state = std::string(state)] { TellServiceManager(state, 0); }).detach();
}

}  // namespace escrow::host
