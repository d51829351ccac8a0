#include "sdk-common/src/sql/mysql_url.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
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

}  // namespace

absl::StatusOr<MySqlAddress> ParseMySqlUrl(const std::string& url) {
  constexpr unsigned kMaxPort = 65535;
  absl::string_view rest = url;
  if (!absl::ConsumePrefix(&rest, "mysql://") && !absl::ConsumePrefix(&rest, "mariadb://")) {
    return MalformedUrl("has another scheme");
  }
  const std::size_t at = rest.rfind('@');
  if (at == absl::string_view::npos) return MalformedUrl("has no user");
  const auto [user, password] = SplitAt(rest.substr(0, at), ':');
  const auto [server, database] = SplitAt(rest.substr(at + 1), '/');
  if (database.empty()) return MalformedUrl("has no database");
  if (absl::StrContains(database, '?')) return MalformedUrl("takes no options");

  auto [host, port] = SplitAt(server, ':');
  if (absl::StartsWith(server, "[")) {
    std::tie(host, port) = SplitAt(server.substr(1), ']');
    absl::ConsumePrefix(&port, ":");
  }
  MySqlAddress address{.host = std::string(host)};
  if (host.empty()) return MalformedUrl("has no host");
  if (!port.empty() &&
      (!absl::SimpleAtoi(port, &address.port) || address.port == 0 || address.port > kMaxPort)) {
    return MalformedUrl("has a bad port");
  }
  ESCROW_ASSIGN_OR_RETURN(address.user, PercentDecoded(user));
  ESCROW_ASSIGN_OR_RETURN(address.password, PercentDecoded(password));
  ESCROW_ASSIGN_OR_RETURN(address.database, PercentDecoded(database));
  return address;
}

}  // namespace escrow::sdk
