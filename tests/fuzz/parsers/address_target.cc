// An address has a host and a port of digits, and reads back as it is printed. What the SDK takes
// for an address, the broker reads as one too.
#include <glog/logging.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/address.h"
#include "sdk-common/src/validate.h"
#include "tests/fuzz/parsers/targets.h"

namespace escrow::fuzz {

void FuzzAddress(absl::string_view input) {
  const std::optional<Address> address = Address::Parse(input);
  if (!address) {
    CHECK(!sdk::ValidateConnection(std::array{std::string(input)}, {}).ok());
    return;
  }
  CHECK(!address->host.empty());
  CHECK(address->port >= 0 && address->port <= 65535);
  CHECK(std::ranges::all_of(input.substr(input.rfind(':') + 1), absl::ascii_isdigit));
  const std::optional<Address> again = Address::Parse(address->ToString());
  CHECK(again && again->host == address->host && again->port == address->port);
}

std::vector<std::string> AddressSeeds() {
  return {"localhost:8081", "127.0.0.1:0", "[::1]:65535", "[fe80::1%eth0]:80", "::1:80", "host",
          "[]:1",           "[[a]]:1",     "a: +1"};
}

}  // namespace escrow::fuzz
