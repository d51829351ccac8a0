#include "broker/api/connection_use.h"

#include <array>
#include <atomic>

#include "common/address.h"

namespace escrow::api {
namespace {

std::atomic<int>& CallsFrom(std::uint16_t port) {
  static std::array<std::atomic<int>, 1 << 16> calls;
  return calls[port];
}

}  // namespace

ConnectionUse::ConnectionUse(absl::string_view peer) : port_(PortOf(peer)) { ++CallsFrom(port_); }

ConnectionUse::~ConnectionUse() { --CallsFrom(port_); }

std::uint16_t ConnectionUse::PortOf(absl::string_view peer) {
  // gRPC puts a scheme first, as in "ipv4:127.0.0.1:5000".
  const std::optional<Address> address = Address::Parse(peer.substr(peer.find(':') + 1));
  return address ? static_cast<std::uint16_t>(address->port) : 0;
}

bool ConnectionUse::IsInUse(std::uint16_t peer_port) { return CallsFrom(peer_port) > 0; }

}  // namespace escrow::api
