#include "broker/host/config/etcd_endpoints.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace escrow::host {

absl::StatusOr<std::vector<EtcdEndpoint>> EndpointsOf(const EtcdSettings& settings) {
  const bool has_tls_files = !settings.ca.empty() || !settings.cert.empty();
  std::vector<EtcdEndpoint> endpoints;
  for (const std::string& text : settings.endpoints) {
    absl::string_view rest = absl::StripSuffix(absl::StripAsciiWhitespace(text), "/");
    const bool is_https = absl::ConsumePrefix(&rest, "https://");
    if (!is_https && absl::ConsumePrefix(&rest, "http://") && has_tls_files) {
      return absl::InvalidArgumentError(
          "http:// in --etcd contradicts --etcd-ca and --etcd-cert; write https://");
    }
    const std::optional<Address> address = Address::ParseServer(rest);
    // gRPC gets it as it is printed, without the brackets that only IPv6 needs.
    if (!address || !Address::ParseServer(address->ToString())) {
      return absl::InvalidArgumentError("write --etcd HOST:PORT,HOST:PORT, such as 127.0.0.1:2379");
    }
    endpoints.push_back({*address, is_https || has_tls_files});
  }
  return endpoints;
}

}  // namespace escrow::host
