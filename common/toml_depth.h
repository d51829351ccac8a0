// toml++ bounds how deeply values nest, but not keys, and overflows the stack on a long dotted one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/string_view.h"

namespace escrow {

inline constexpr int kMaxTomlKeyParts = 16;

// The length of the TOML string with which `text` begins, with its quotes.
inline std::size_t TomlStringLength(absl::string_view text) {
  const bool is_multiline = absl::StartsWith(text, R"(""")") || absl::StartsWith(text, "'''");
  const absl::string_view quotes = text.substr(0, is_multiline ? 3 : 1);
  for (std::size_t at = quotes.size(); at < text.size(); ++at) {
    if (absl::StartsWith(text.substr(at), quotes)) {
      return is_multiline ? std::min(text.find_first_not_of(text[0], at), text.size()) : at + 1;
    }
    if (text[0] == '"' && text[at] == '\\') ++at;
  }
  return text.size();
}

// The line of the first key that has more than kMaxTomlKeyParts parts, counted from 1.
inline std::optional<std::size_t> FindTooDeepKey(absl::string_view toml) {
  int parts = 1;
  for (std::size_t at = 0; at < toml.size(); ++at) {
    const char c = toml[at];
    if (c == '"' || c == '\'') {
      at += TomlStringLength(toml.substr(at)) - 1;
    } else if (c == '#') {
      at = std::min(toml.find('\n', at), toml.size()) - 1;
    } else if (c == '\n' || c == '=' || c == ',') {
      parts = 1;
    } else if (c == '.' && ++parts > kMaxTomlKeyParts) {
      return 1 + std::ranges::count(toml.substr(0, at), '\n');
    }
  }
  return std::nullopt;
}

}  // namespace escrow
