#include "tools/launcher/loopback.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>

#include "common/address.h"

namespace escrow::launcher {
namespace {

sockaddr_in LoopbackEndpoint(const std::string& address) {
  const auto port = static_cast<std::uint16_t>(Address::Parse(address).value().port);
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

Descriptor NewTcpSocket() {
  return Descriptor(OrThrow(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
}

}  // namespace

ReservedPort::ReservedPort(const std::string& address) : socket_(NewTcpSocket()) {
  const int on = 1;
  OrThrow(::setsockopt(fd(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "setsockopt");
  sockaddr_in endpoint = LoopbackEndpoint(address);
  socklen_t size = sizeof endpoint;
  OrThrow(::bind(fd(), reinterpret_cast<sockaddr*>(&endpoint), size), "bind");
  OrThrow(::getsockname(fd(), reinterpret_cast<sockaddr*>(&endpoint), &size), "getsockname");
  address_ = "127.0.0.1:" + std::to_string(ntohs(endpoint.sin_port));
}

void ReservedPort::Listen() const { OrThrow(::listen(fd(), SOMAXCONN), "listen"); }

std::string PortNumberOf(const std::string& address) {
  return std::to_string(Address::Parse(address).value().port);
}

Descriptor ConnectToLoopback(const std::string& address) {
  Descriptor socket = NewTcpSocket();
  const sockaddr_in endpoint = LoopbackEndpoint(address);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&endpoint), sizeof endpoint) != 0) {
    return {};
  }
  return socket;
}

}  // namespace escrow::launcher
