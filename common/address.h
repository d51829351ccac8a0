// Network addresses, as people write them.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace escrow {

struct Address {
  // Without the brackets of an IPv6 address.
  std::string host;
  int port = 0;

  // From "HOST:PORT". Port 0 is taken.
  static std::optional<Address> Parse(absl::string_view text);
  // The same for a server to connect to: the port is not 0, the host is a name or an IP address,
  // and one of IPv6 is in brackets. The port may be left out only if there is a `default_port`.
  static std::optional<Address> ParseServer(absl::string_view text, int default_port = 0);
  std::string ToString() const;
};

}  // namespace escrow
