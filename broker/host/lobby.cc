#include "broker/host/lobby.h"

#include <glog/logging.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>
#include <utility>

#include "broker/host/client_limits.h"
#include "broker/host/clock.h"

namespace escrow::host {
namespace {

constexpr std::uint8_t kTlsHandshake = 0x16;
// A Remoting frame begins with its length: four bytes, big-endian, under 16 MiB.
constexpr std::uint8_t kRemotingFrame = 0x00;

std::string PeerHost(int socket) {
  sockaddr_storage address{};
  socklen_t length = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  std::array<char, NI_MAXHOST> host{};
  const bool is_known =
      ::getpeername(socket, generic, &length) == 0 &&
      ::getnameinfo(generic, length, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) == 0;
  return is_known ? host.data() : "an unknown host";
}

}  // namespace

Lobby::~Lobby() {
  for (const Guest& guest : guests_) ::close(guest.connection.socket);
}

void Lobby::Enter(int listening_socket, int socket) {
  const Connection connection{listening_socket, socket};
  if (Dispatch(connection)) return;
  if (guests_.size() >= places_) {
    if (!Dispatch(guests_.front().connection)) ::close(guests_.front().connection.socket);
    guests_.pop_front();
  }
  guests_.push_back({connection, Now().steady + ClientLimits::kHandshakeTime});
}

int Lobby::Watch(std::vector<pollfd>& watched) const {
  for (const Guest& guest : guests_) {
    watched.push_back({.fd = guest.connection.socket, .events = POLLIN});
  }
  return guests_.empty() ? -1 : static_cast<int>(Now().MillisUntil(guests_.front().leave_at));
}

void Lobby::Attend(std::span<const pollfd> polled) {
  const core::Deadline now = Now().steady;
  const std::deque<Guest> before = std::exchange(guests_, {});
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (polled[i].revents != 0 && Dispatch(before[i].connection)) continue;
    before[i].leave_at > now ? guests_.push_back(before[i])
                             : void(::close(before[i].connection.socket));
  }
}

bool Lobby::Dispatch(Connection connection) {
  std::uint8_t first = 0;
  const ssize_t peeked = ::recv(connection.socket, &first, 1, MSG_PEEK);
  if (peeked < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (peeked == 1 && first != kRemotingFrame) {
    connection.speaks_tls = first == kTlsHandshake;
    handler_(connection);
    return true;
  }
  if (peeked == 1) {
    LOG_EVERY_T(WARNING, 10) << "A client at " << PeerHost(connection.socket)
                             << " seems to speak RocketMQ's older Remoting protocol, which Escrow "
                                "does not serve; use one of RocketMQ 5's gRPC clients";
  }
  ::close(connection.socket);
  return true;
}

}  // namespace escrow::host
