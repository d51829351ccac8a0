#include "broker/host/service_manager.h"

#include <glog/logging.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>

namespace escrow::host {

void NotifyServiceManager(absl::string_view state) {
  const absl::string_view path = absl::NullSafeStringView(std::getenv("NOTIFY_SOCKET"));
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.front() == '@') address.sun_path[0] = '\0';  // An abstract address.
  const int socket = ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const ssize_t sent =
      ::sendto(socket, state.data(), state.size(), 0, reinterpret_cast<sockaddr*>(&address),
               static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
  PLOG_IF(WARNING, sent < 0) << "The service manager cannot be told " << state;
  ::close(socket);
}

}  // namespace escrow::host
