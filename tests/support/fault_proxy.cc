#include "tests/support/fault_proxy.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <sstream>
#include <utility>
#include <vector>

namespace escrow::testing {
namespace {

// How soon the proxy notices a change of its faults, or room in a socket that was full.
constexpr int kProxyTickMs = 2;

void SendWithoutDelay(const Descriptor& socket) {
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

}  // namespace

FaultProxy::FaultProxy(std::string target) : target_(std::move(target)) {
  OrThrow(::fcntl(port_.fd(), F_SETFL, O_NONBLOCK), "fcntl");
  port_.Listen();
  thread_ = std::jthread([this](const std::stop_token& stop) { Serve(stop); });
}

FaultProxy::~FaultProxy() = default;

void FaultProxy::HoldReplies() {
  const std::scoped_lock lock(mutex_);
  replies_ = Flow::kHold;
}

void FaultProxy::DiscardReplies() {
  const std::scoped_lock lock(mutex_);
  replies_ = Flow::kDiscard;
}

void FaultProxy::HoldRequests() {
  const std::scoped_lock lock(mutex_);
  requests_ = Flow::kHold;
}

void FaultProxy::PassReplies() {
  const std::scoped_lock lock(mutex_);
  replies_ = Flow::kPass;
}

void FaultProxy::PassRequests() {
  const std::scoped_lock lock(mutex_);
  requests_ = Flow::kPass;
}

void FaultProxy::RefuseConnections() {
  const std::scoped_lock lock(mutex_);
  refusing_ = true;
}

void FaultProxy::Cut() {
  const std::scoped_lock lock(mutex_);
  links_.clear();
}

void FaultProxy::Heal() {
  const std::scoped_lock lock(mutex_);
  requests_ = replies_ = Flow::kPass;
  refusing_ = false;
}

std::size_t FaultProxy::connections() const {
  const std::scoped_lock lock(mutex_);
  return connections_;
}

std::size_t FaultProxy::held_bytes() const {
  const std::scoped_lock lock(mutex_);
  std::size_t bytes = 0;
  for (const Link& link : links_) {
    if (requests_ == Flow::kHold) bytes += link.client.received.size();
    if (replies_ == Flow::kHold) bytes += link.broker.received.size();
  }
  return bytes;
}

std::size_t FaultProxy::discarded_bytes() const {
  const std::scoped_lock lock(mutex_);
  return discarded_bytes_;
}

void FaultProxy::Serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    AwaitTraffic();
    const std::scoped_lock lock(mutex_);
    Accept();
    links_.remove_if([this](Link& link) {
      return !Relay(link.client, link.broker, requests_) ||
             !Relay(link.broker, link.client, replies_);
    });
  }
}

void FaultProxy::AwaitTraffic() {
  std::vector<pollfd> sockets = {{.fd = port_.fd(), .events = POLLIN}};
  {
    const std::scoped_lock lock(mutex_);
    for (const Link& link : links_) {
      for (const End* end : {&link.client, &link.broker}) {
        if (!end->closed) sockets.push_back({.fd = end->socket.get(), .events = POLLIN});
      }
    }
  }
  ::poll(sockets.data(), sockets.size(), kProxyTickMs);
}

void FaultProxy::Accept() {
  Descriptor client(::accept4(port_.fd(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!client.valid() || refusing_) return;
  Descriptor broker;
  std::istringstream targets(target_);
  for (std::string target; !broker.valid() && std::getline(targets, target, ',');) {
    broker = ConnectToLoopback(target);
  }
  if (!broker.valid()) return;
  SendWithoutDelay(client);
  SendWithoutDelay(broker);
  links_.push_back({.client = {std::move(client)}, .broker = {std::move(broker)}});
  ++connections_;
}

bool FaultProxy::Relay(End& from, End& to, Flow flow) {
  if (!from.closed) {
    std::array<char, 65536> buffer;
    const ssize_t size = ::recv(from.socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size > 0) from.received.append(buffer.data(), size);
    from.closed = size == 0 || (size < 0 && errno != EAGAIN);
  }
  if (flow == Flow::kHold) return true;
  if (from.received.empty()) return !from.closed;

  // TCP never delivers what follows a gap.
  if (flow == Flow::kDiscard || from.lost_bytes) {
    from.lost_bytes = true;
    discarded_bytes_ += std::exchange(from.received, {}).size();
    return true;
  }
  const ssize_t sent = ::send(to.socket.get(), from.received.data(), from.received.size(),
                              MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0) return errno == EAGAIN;
  from.received.erase(0, sent);
  return true;
}

}  // namespace escrow::testing
