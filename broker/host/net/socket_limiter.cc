#include "broker/host/net/socket_limiter.h"

#include <fcntl.h>
#include <glog/logging.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "broker/api/connection_use.h"
#include "broker/host/os/clock.h"

namespace escrow::host {
namespace {

constexpr core::Millis kRecountPeriod(100);

ino_t InodeOf(int socket) {
  struct stat status{};
  return ::fstat(socket, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

std::uint16_t PeerPortOf(int socket) {
  // The port is at the same place in an IPv4 and an IPv6 address.
  sockaddr_in6 peer{};
  socklen_t length = sizeof peer;
  ::getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &length);
  return ntohs(peer.sin6_port);
}

std::uint32_t SilentMillisOf(int socket) {
  tcp_info info{};
  socklen_t length = sizeof info;
  ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &length);
  return info.tcpi_last_data_recv;
}

// Its owner then closes it. The copy cannot turn into another socket between the two steps.
void ShutDown(int socket, ino_t inode) {
  const int copy = ::fcntl(socket, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return;
  if (InodeOf(copy) == inode) ::shutdown(copy, SHUT_RDWR);
  ::close(copy);
}

}  // namespace

bool SocketLimiter::MayAccept() {
  if (closing_.size() < kMaxClosing) return true;
  std::erase_if(closing_,
                [](const Socket& each) { return InodeOf(each.descriptor) != each.inode; });
  return closing_.size() < kMaxClosing;
}

bool SocketLimiter::Admit(int socket) {
  open_.erase(socket);
  if (open_.size() >= most_ && !MakeRoom()) return false;
  open_[socket] = {socket, InodeOf(socket), PeerPortOf(socket)};
  return true;
}

void SocketLimiter::Recount() {
  std::erase_if(open_, [](const auto& each) { return InodeOf(each.first) != each.second.inode; });
  idle_.clear();
  for (auto& [descriptor, socket] : open_) {
    if (api::ConnectionUse::IsInUse(socket.peer_port)) continue;
    socket.silent_ms = SilentMillisOf(descriptor);
    idle_.push_back(socket);
  }
  std::ranges::sort(idle_, {}, &Socket::silent_ms);
  // The newer half may be about to make their first calls.
  idle_.erase(idle_.begin(), idle_.begin() + (std::ssize(idle_) / 2));
  recount_at_ = Now().steady + kRecountPeriod;
}

bool SocketLimiter::MakeRoom() {
  if (idle_.empty() || Now().steady >= recount_at_) Recount();
  while (open_.size() >= most_ && !idle_.empty()) {
    const Socket idle = idle_.back();
    idle_.pop_back();
    const auto known = open_.find(idle.descriptor);
    if (known == open_.end() || known->second.inode != idle.inode ||
        api::ConnectionUse::IsInUse(idle.peer_port)) {
      continue;
    }
    LOG_EVERY_T(WARNING, 10) << "Closing idle connections, since " << most_
                             << " are open; close some, or raise --max-connections";
    ShutDown(idle.descriptor, idle.inode);
    closing_.push_back(idle);
    open_.erase(known);
  }
  return open_.size() < most_;
}

}  // namespace escrow::host
