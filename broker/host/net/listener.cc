#include "broker/host/net/listener.h"

#include <glog/logging.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "broker/host/net/socket_limiter.h"
#include "broker/host/os/resolver.h"

namespace escrow::host {
namespace {

void TurnOn(int socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket, level, option, &on, sizeof on);
}

// Listens on `address` at `port`, and sets `port` to the one bound. Gives -1 and errno on failure.
int ListenOn(const addrinfo& address, int& port) {
  const int socket = ::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (socket < 0) return -1;
  TurnOn(socket, SOL_SOCKET, SO_REUSEADDR);
  // The port is at the same place in an IPv4 and an IPv6 address.
  in_port_t& port_field = reinterpret_cast<sockaddr_in*>(address.ai_addr)->sin_port;
  port_field = htons(static_cast<std::uint16_t>(port));
  socklen_t length = address.ai_addrlen;
  if (::bind(socket, address.ai_addr, length) != 0 || ::listen(socket, SOMAXCONN) != 0 ||
      ::getsockname(socket, address.ai_addr, &length) != 0) {
    const int error = errno;
    ::close(socket);
    errno = error;
    return -1;
  }
  port = ntohs(port_field);
  return socket;
}

absl::Status CannotListen(const std::string& address, absl::string_view cause) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot listen on ", absl::CHexEscape(address), ": ", cause));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Bind(const std::string& address) {
  std::unique_ptr<Listener> listener(new Listener);
  const std::optional<Address> parsed = Address::Parse(address);
  if (!parsed) return CannotListen(address, "write --listen HOST:PORT, such as 127.0.0.1:8081");
  listener->address_ = *parsed;
  Addresses addresses(nullptr, ::freeaddrinfo);
  if (const int error = Resolve(parsed->host, addresses); error != 0) {
    return CannotListen(address,
                        absl::StrCat(::gai_strerror(error), "; check the host in --listen"));
  }
  const addrinfo* const found = addresses.get();
  int error = 0;
  for (const addrinfo* each = found; each != nullptr && error != EADDRINUSE; each = each->ai_next) {
    // A hosts file may name an address twice.
    if (each != found && each->ai_family == found->ai_family) continue;
    const int socket = ListenOn(*each, listener->address_.port);
    socket >= 0 ? listener->sockets_.push_back(socket) : void(error = errno);
  }
  if (error == EADDRINUSE) {
    return CannotListen(address,
                        "the port is in use; stop what uses it, or choose another with --listen");
  }
  if (listener->sockets_.empty() && error == EACCES) {
    return absl::PermissionDeniedError(
        CannotListen(address, "this user may not; choose a port from 1024 on with --listen")
            .message());
  }
  if (listener->sockets_.empty()) {
    return CannotListen(
        address, absl::StrCat(std::strerror(error), "; choose another address with --listen"));
  }
  return listener;
}

Listener::~Listener() {
  StopAccepting();
  for (const int socket : sockets_) ::close(socket);
}

void Listener::StartAccepting(const ClientLimits& limits, ProtocolSniffer::Handler handler) {
  stop_event_ = ::eventfd(0, EFD_CLOEXEC);
  PCHECK(stop_event_ >= 0);
  thread_ = std::thread([this, limits, handler = std::move(handler)] { Accept(limits, handler); });
}

void Listener::StopAccepting() {
  if (!thread_.joinable()) return;
  ::eventfd_write(stop_event_, 1);
  thread_.join();
  ::close(stop_event_);
}

void Listener::Accept(const ClientLimits& limits, const ProtocolSniffer::Handler& handler) {
  SocketLimiter limiter(limits.sockets());
  ProtocolSniffer sniffer(limits.silent_sockets(), handler);
  std::vector<pollfd> watched = {{.fd = stop_event_, .events = POLLIN}};
  for (const int socket : sockets_) watched.push_back({.fd = socket, .events = POLLIN});
  for (const std::size_t own = watched.size();; watched.resize(own)) {
    const int timeout = sniffer.Watch(watched);
    if (::poll(watched.data(), watched.size(), timeout) < 0) continue;
    if (watched.front().revents != 0) return;
    sniffer.OnPolled(std::span(watched).subspan(own));
    for (const int listening : sockets_) {
      if (!limiter.MayAccept()) {
        ::poll(watched.data(), 1, /*timeout=*/1);
        break;
      }
      const int socket = ::accept4(listening, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (socket >= 0 && !limiter.Admit(socket)) {
        LOG_EVERY_T(WARNING, 10) << "Turning connections away, since " << limits.sockets()
                                 << " are in use; close some, or raise --max-connections";
        ::close(socket);
      } else if (socket >= 0) {
        TurnOn(socket, IPPROTO_TCP, TCP_NODELAY);
        sniffer.Add(listening, socket);
      } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
        PLOG(ERROR) << "Cannot accept a connection";
        ::poll(watched.data(), 1, /*timeout=*/1000);
      }
    }
  }
}

}  // namespace escrow::host
