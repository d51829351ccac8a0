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
  std::string ToString() const;
};

}  // namespace escrow
