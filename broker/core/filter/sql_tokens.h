// The words of an SQL92 condition, in either dialect.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace escrow::core::sql {

enum class Dialect : std::uint8_t { kRocketMq, kJms };

struct Token {
  // A symbol is an operator, or a keyword in upper case.
  enum class Kind : std::uint8_t { kSymbol, kName, kString, kNumber, kEnd };

  Kind kind = Kind::kEnd;
  std::string text;
  // Counts bytes from 1.
  std::size_t column = 0;
};

// The last token is the end.
absl::StatusOr<std::vector<Token>> Tokenize(absl::string_view text, Dialect dialect);

absl::Status ErrorAt(std::size_t column, absl::string_view what);

}  // namespace escrow::core::sql
