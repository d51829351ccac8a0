#include "sdk-common/src/drivers/mysql_url.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/address.h"
#include "common/status_macros.h"

namespace escrow::sdk {
namespace {

using Halves = std::pair<absl::string_view, absl::string_view>;

absl::Status MalformedUrl(absl::string_view fault) {
  return absl::InvalidArgumentError(absl::StrCat(
      "MySQL: the address ", fault, "; write mysql://USER[:PASSWORD]@HOST[:PORT]/DATABASE"));
}

Halves SplitAt(absl::string_view text, char separator) {
  return absl::StrSplit(text, absl::MaxSplits(separator, 1));
}

absl::StatusOr<std::string> PercentDecoded(absl::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      decoded += text[at];
      continue;
    }
    const absl::string_view hex = text.substr(at + 1, 2);
    if (hex.size() < 2 || hex == "00" || !std::ranges::all_of(hex, absl::ascii_isxdigit)) {
      return MalformedUrl("has a % that should be %25");
    }
    decoded += absl::HexStringToBytes(hex);
    at += 2;
  }
  return decoded;
}

bool IsLoopbackHost(const std::string& host) {
  in_addr ipv4{};
  return host == "localhost" || host == "::1" ||
         (host.starts_with("127.") && ::inet_pton(AF_INET, host.c_str(), &ipv4) == 1);
}

absl::StatusOr<SslMode> ParseSslMode(absl::string_view text) {
  constexpr std::array kNames = {"DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA",
                                 "VERIFY_IDENTITY"};
  for (std::size_t mode = 0; mode < kNames.size(); ++mode) {
    if (absl::EqualsIgnoreCase(text, kNames.at(mode))) return static_cast<SslMode>(mode);
  }
  return absl::InvalidArgumentError(
      "MySQL: ssl-mode must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY");
}

absl::Status ParseTlsOptions(absl::string_view query, MySqlAddress& address) {
  std::optional<SslMode> mode;
  for (const absl::string_view option : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const auto [name, encoded] = SplitAt(option, '=');
    ESCROW_ASSIGN_OR_RETURN(const std::string value, PercentDecoded(encoded));
    if (value.empty()) return MalformedUrl("has an option without a value");
    if (name == "ssl-mode") {
      ESCROW_ASSIGN_OR_RETURN(mode, ParseSslMode(value));
    } else if (name == "ssl-ca") {
      address.ssl_ca = value;
    } else if (name == "ssl-cert") {
      address.ssl_cert = value;
    } else if (name == "ssl-key") {
      address.ssl_key = value;
    } else {
      return absl::InvalidArgumentError(
          "MySQL: the address takes only the options ssl-mode, ssl-ca, ssl-cert and ssl-key");
    }
  }
  const bool may_be_plain = IsLoopbackHost(address.host) && address.ssl_ca.empty();
  address.ssl_mode = mode.value_or(may_be_plain ? SslMode::kPreferred : SslMode::kVerifyIdentity);
  return absl::OkStatus();
}

absl::Status ValidateTlsOptions(const MySqlAddress& address) {
  if (address.ssl_mode == SslMode::kVerifyCa && address.ssl_ca.empty()) {
    return absl::InvalidArgumentError("MySQL: ssl-mode=VERIFY_CA needs ssl-ca");
  }
  if (address.ssl_cert.empty() != address.ssl_key.empty()) {
    return absl::InvalidArgumentError("MySQL: give both ssl-cert and ssl-key, or neither");
  }
  if (address.ssl_mode == SslMode::kDisabled && !(address.ssl_ca + address.ssl_cert).empty()) {
    return absl::InvalidArgumentError("MySQL: ssl-mode=DISABLED takes no ssl-ca or ssl-cert");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<MySqlAddress> ParseMySqlUrl(const std::string& url) {
  absl::string_view rest = url;
  if (!absl::ConsumePrefix(&rest, "mysql://") && !absl::ConsumePrefix(&rest, "mariadb://")) {
    return MalformedUrl("has another scheme");
  }
  const std::size_t at = rest.rfind('@');
  if (at == absl::string_view::npos) return MalformedUrl("has no user");
  const auto [user, password] = SplitAt(rest.substr(0, at), ':');
  const auto [location, query] = SplitAt(rest.substr(at + 1), '?');
  const auto [server, database] = SplitAt(location, '/');
  if (database.empty()) return MalformedUrl("has no database");

  MySqlAddress address;
  const std::optional<Address> parsed =
      Address::ParseServer(absl::StripSuffix(server, ":"), static_cast<int>(address.port));
  if (!parsed) return MalformedUrl("has a bad host or port");
  address.host = parsed->host;
  address.port = parsed->port;
  ESCROW_ASSIGN_OR_RETURN(address.user, PercentDecoded(user));
  ESCROW_ASSIGN_OR_RETURN(address.password, PercentDecoded(password));
  ESCROW_ASSIGN_OR_RETURN(address.database, PercentDecoded(database));
  ESCROW_RETURN_IF_ERROR(ParseTlsOptions(query, address));
  ESCROW_RETURN_IF_ERROR(ValidateTlsOptions(address));
  return address;
}

}  // namespace escrow::sdk
