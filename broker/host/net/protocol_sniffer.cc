#include "broker/host/net/protocol_sniffer.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "broker/host/config/client_limits.h"
#include "broker/host/net/client_hello.h"
#include "broker/host/os/clock.h"

namespace escrow::host {
namespace {

constexpr char kTlsHandshake = 0x16;
// A Remoting frame begins with its length: four bytes, big-endian, under 16 MiB.
constexpr char kRemotingFrame = 0x00;

// Until it is set back, poll() reports the socket only once it has so many bytes.
void SetLowWaterMark(int socket, std::size_t bytes) {
  const int mark = static_cast<int>(bytes);
  ::setsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &mark, sizeof mark);
}

}  // namespace

ProtocolSniffer::~ProtocolSniffer() {
  for (const Pending& pending : pending_) ::close(pending.connection.socket);
}

void ProtocolSniffer::Add(int listening_socket, int socket) {
  const api::Connection connection{listening_socket, socket};
  if (Dispatch(connection)) return;
  if (pending_.size() >= capacity_) {
    if (!Dispatch(pending_.front().connection)) ::close(pending_.front().connection.socket);
    pending_.pop_front();
  }
  pending_.push_back({connection, Now().steady + ClientLimits::kHandshakeTime});
}

int ProtocolSniffer::Watch(std::vector<pollfd>& watched) const {
  for (const Pending& pending : pending_) {
    watched.push_back({.fd = pending.connection.socket, .events = POLLIN | POLLRDHUP});
  }
  return pending_.empty() ? -1 : static_cast<int>(Now().MillisUntil(pending_.front().close_at));
}

void ProtocolSniffer::OnPolled(std::span<const pollfd> polled) {
  const core::Deadline now = Now().steady;
  const std::deque<Pending> before = std::exchange(pending_, {});
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (polled[i].revents != 0 && Dispatch(before[i].connection)) continue;
    const bool has_hung_up = (polled[i].revents & ~POLLIN) != 0;
    before[i].close_at > now && !has_hung_up ? pending_.push_back(before[i])
                                             : void(::close(before[i].connection.socket));
  }
}

bool ProtocolSniffer::Dispatch(api::Connection connection) {
  std::array<char, kMaxTlsRecordBytes> bytes;  // NOLINT(*-member-init)
  const ssize_t peeked = ::recv(connection.socket, bytes.data(), bytes.size(), MSG_PEEK);
  if (peeked < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (peeked > 0) {
    const absl::string_view start(bytes.data(), peeked);
    connection.speaks_tls = start.front() == kTlsHandshake;
    connection.speaks_http2 = start.front() != kRemotingFrame;
    if (connection.speaks_tls) {
      const std::size_t needed = TlsRecordBytes(start);
      SetLowWaterMark(connection.socket, start.size() < needed ? needed : 1);
      if (start.size() < needed) return false;
      connection.speaks_http2 = !OffersNoProtocol(start.substr(0, needed));
    }
    if (handler_(connection)) return true;
  }
  ::close(connection.socket);
  return true;
}

}  // namespace escrow::host
