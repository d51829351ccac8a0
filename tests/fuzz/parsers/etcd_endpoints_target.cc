// An endpoint of etcd has a port and a host that cannot be taken for more of a URI, reads back as
// it is printed, and is never plaintext if TLS was asked for.
#include <glog/logging.h>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "broker/host/config/etcd_endpoints.h"
#include "tests/fuzz/parsers/targets.h"

namespace escrow::fuzz {

void FuzzEtcdEndpoints(absl::string_view input) {
  for (const std::string ca : {"", "ca.pem"}) {
    const host::EtcdSettings settings{.endpoints = absl::StrSplit(input, ','), .ca = ca};
    const auto endpoints = host::EndpointsOf(settings);
    if (!endpoints.ok()) continue;
    CHECK_EQ(endpoints->size(), settings.endpoints.size());
    for (std::size_t i = 0; i < endpoints->size(); ++i) {
      const auto& [address, uses_tls] = (*endpoints)[i];
      CHECK(address.port > 0 && address.port <= 65535);
      CHECK(!address.host.empty() && address.host.find_first_of("/?#@ ") == std::string::npos);
      CHECK_EQ(uses_tls, !ca.empty() || absl::StrContains(settings.endpoints[i], "https://"));
      CHECK(!uses_tls || !absl::StrContains(settings.endpoints[i], "http://"));
      const Address again =
          host::EndpointsOf({.endpoints = {address.ToString()}}).value()[0].address;
      CHECK(again.host == address.host && again.port == address.port);
    }
  }
}

std::vector<std::string> EtcdEndpointsSeeds() {
  return {"127.0.0.1:2379",
          "http://a:1/, https://b.example:2",
          "https://[fe80::1%eth0]:2379",
          "https://http://a:1",
          "user@a:1/path",
          "a:0,",
          "[a%41]:1"};
}

}  // namespace escrow::fuzz
