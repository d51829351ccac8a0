#include "broker/host/cluster/validation.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "broker/cluster/roster.h"
#include "broker/host/config/etcd_endpoints.h"
#include "broker/host/security/tls.h"
#include "common/status_macros.h"

namespace escrow::host {
namespace {

constexpr std::size_t kShortestSecret = 16;
constexpr std::size_t kLongestNodeName = 64;

absl::Status BadSetting(const auto&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || absl::StrContains("_-.", c); }

absl::Status CheckName(absl::string_view flag, const std::string& name) {
  if (!name.empty() && name.size() <= kLongestNodeName &&
      std::ranges::all_of(name, IsNameCharacter))
    return absl::OkStatus();
  return BadSetting("give ", flag, " a name of up to ", kLongestNodeName,
                    " letters, digits, '_', '-' and '.'");
}

bool IsWildcard(const std::string& host) {
  in_addr v4{};
  in6_addr v6{};
  return (::inet_aton(host.c_str(), &v4) != 0 && v4.s_addr == INADDR_ANY) ||
         (::inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_UNSPECIFIED(&v6));
}

bool CanBeDialled(const Address& address) {
  return !IsWildcard(address.host) && Address::ParseServer(address.ToString());
}

absl::Status CheckOwnAddress(const Settings& settings) {
  const std::optional<Address> own =
      settings.advertise ? settings.advertise : Address::Parse(settings.listen);
  // A port of 0 is replaced by the one that is bound.
  if (!own || CanBeDialled({own->host, 1})) return absl::OkStatus();
  return BadSetting("the other nodes cannot reach this one at ", absl::CHexEscape(own->ToString()),
                    "; give its address with --advertise");
}

absl::StatusOr<std::string> ReadTrimmed(const std::string& path) {
  ESCROW_ASSIGN_OR_RETURN(std::string text, ReadSmallFile(path));
  absl::StripTrailingAsciiWhitespace(&text);
  return text;
}

absl::Status CheckEtcd(const EtcdSettings& etcd) {
  ESCROW_RETURN_IF_ERROR(EndpointsOf(etcd).status());
  if (!etcd.ca.empty()) ESCROW_RETURN_IF_ERROR(LoadAuthorities(etcd.ca).status());
  if (!etcd.cert.empty()) ESCROW_RETURN_IF_ERROR(LoadTlsIdentity(etcd.cert, etcd.key).status());
  return etcd.user.empty() ? absl::OkStatus() : ReadEtcdPassword(etcd).status();
}

}  // namespace

absl::Status CheckClientAddress(const Settings& settings) {
  const std::optional<Address>& address = settings.client_address;
  if (!address || CanBeDialled(*address)) return absl::OkStatus();
  return BadSetting("clients cannot dial ", absl::CHexEscape(address->ToString()),
                    "; give --client-address the one HOST:PORT that they use");
}

absl::Status CheckCluster(const Settings& settings) {
  const ClusterSettings& own = settings.cluster;
  if (!own.is_on()) return absl::OkStatus();
  ESCROW_RETURN_IF_ERROR(CheckName("--cluster", own.name));
  ESCROW_RETURN_IF_ERROR(CheckName("--node", own.node));
  if (own.min_in_sync > cluster::kMaxMembers) {
    return BadSetting("a cluster has at most ", cluster::kMaxMembers,
                      " nodes; lower --min-in-sync");
  }
  ESCROW_RETURN_IF_ERROR(CheckOwnAddress(settings));
  ESCROW_RETURN_IF_ERROR(ReadClusterSecret(own).status());
  const AccessSettings& access = settings.access;
  if (!access.cluster_cert.empty()) {
    ESCROW_RETURN_IF_ERROR(LoadTlsIdentity(access.cluster_cert, access.cluster_key).status());
  } else if (!access.tls_client_ca.empty() && access.tls_cert.empty()) {
    return BadSetting(
        "with --tls-client-ca, a node has to show the others a certificate from that authority; "
        "give --tls-cert or --cluster-cert");
  }
  return CheckEtcd(own.etcd);
}

absl::StatusOr<std::string> ReadEtcdPassword(const EtcdSettings& settings) {
  ESCROW_ASSIGN_OR_RETURN(std::string password, ReadTrimmed(settings.password_file));
  if (password.empty()) return BadSetting(settings.password_file, " holds no password");
  return password;
}

absl::StatusOr<std::string> ReadClusterSecret(const ClusterSettings& settings) {
  constexpr absl::string_view kRemedy =
      "`head -c 32 /dev/urandom | base64` makes one, and every node needs the same";
  if (settings.secret_file.empty()) {
    return BadSetting("nodes know each other by a secret, so give --cluster-secret-file; ",
                      kRemedy);
  }
  ESCROW_ASSIGN_OR_RETURN(std::string secret, ReadTrimmed(settings.secret_file));
  if (secret.size() >= kShortestSecret) return secret;
  return BadSetting("the secret in ", settings.secret_file, " is under ", kShortestSecret,
                    " bytes; ", kRemedy);
}

}  // namespace escrow::host
