#include "broker/api/rocketmq/grpc/reply_coalescer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

namespace escrow::api::rocketmq {
namespace {

// A connection with a single reply is spared the two system calls.
constexpr int kCorkedFromReply = 2;

void SetCork(int socket, int on) { ::setsockopt(socket, IPPROTO_TCP, TCP_CORK, &on, sizeof on); }

}  // namespace

void ReplyCoalescer::OnConnection(int socket) {
  // The port is at the same place in an IPv4 and an IPv6 address.
  sockaddr_in6 peer{};
  socklen_t length = sizeof peer;
  if (::getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &length) != 0) return;
  sockets_by_port_[ntohs(peer.sin6_port)] = socket;
}

void ReplyCoalescer::BeforeReply(std::uint16_t peer_port) {
  const int socket = sockets_by_port_[peer_port];
  if (socket != 0 && ++replies_[socket] == kCorkedFromReply) SetCork(socket, 1);
}

void ReplyCoalescer::Flush() {
  for (const auto& [socket, count] : replies_) {
    if (count >= kCorkedFromReply) SetCork(socket, 0);
  }
  replies_.clear();
}

}  // namespace escrow::api::rocketmq
