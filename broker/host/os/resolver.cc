#include "broker/host/os/resolver.h"

#include <netinet/in.h>

#include "common/address.h"

namespace escrow::host {
namespace {

bool IsLoopback(const addrinfo& address) {
  if (address.ai_family == AF_INET) {
    const in_addr ip = reinterpret_cast<const sockaddr_in*>(address.ai_addr)->sin_addr;
    return ntohl(ip.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  const in6_addr& ip = reinterpret_cast<const sockaddr_in6*>(address.ai_addr)->sin6_addr;
  return IN6_IS_ADDR_LOOPBACK(&ip);
}

}  // namespace

int Resolve(const std::string& host, Addresses& addresses) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &found);
  addresses.reset(found);
  return error;
}

bool IsBeyondLoopback(const std::string& address) {
  Addresses addresses(nullptr, ::freeaddrinfo);
  if (const std::optional<Address> parsed = Address::Parse(address))
    Resolve(parsed->host, addresses);
  for (const addrinfo* each = addresses.get(); each != nullptr; each = each->ai_next) {
    if (!IsLoopback(*each)) return true;
  }
  return false;
}

}  // namespace escrow::host
