#include "common/address.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace escrow {

std::optional<Address> Address::Parse(absl::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == absl::string_view::npos) return std::nullopt;
  absl::string_view host = text.substr(0, colon);
  if (absl::StartsWith(host, "[") && absl::EndsWith(host, "]"))
    host = host.substr(1, host.size() - 2);
  const absl::string_view digits = text.substr(colon + 1);
  int port = 0;
  if (host.empty() || host.find_first_of("[]") != absl::string_view::npos ||
      !std::ranges::all_of(digits, absl::ascii_isdigit) || !absl::SimpleAtoi(digits, &port) ||
      port > 65535) {
    return std::nullopt;
  }
  return Address{std::string(host), port};
}

std::optional<Address> Address::ParseServer(absl::string_view text, int default_port) {
  const bool has_port = absl::StrContains(text, ':') && !absl::EndsWith(text, "]");
  std::optional<Address> address =
      has_port ? Parse(text) : Parse(absl::StrCat(text, ":", default_port));
  const absl::string_view marks = absl::StartsWith(text, "[") ? "._-:%" : "._-";
  const auto fits_host = [&](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(marks, c);
  };
  if (!address || address->port == 0 || !std::ranges::all_of(address->host, fits_host)) {
    return std::nullopt;
  }
  return address;
}

std::string Address::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

}  // namespace escrow
