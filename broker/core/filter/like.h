// The patterns of LIKE. `_` stands for one code point, and `%` for any number of them.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace escrow::core::jms {

// Both are UTF-8. `escape` is one character, or empty for none.
absl::StatusOr<std::string> CompileLike(absl::string_view pattern, absl::string_view escape);

// It never backtracks: it passes over the text once for each 64 bytes of the pattern.
bool IsLike(absl::string_view text, absl::string_view compiled);

// Whether a byte of UTF-8 is not the first of its character.
constexpr bool IsContinuation(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace escrow::core::jms
