// Lists of business keys, such as order numbers.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "absl/status/statusor.h"

namespace escrow::ctl {

struct KeyFile {
  absl::Status Add(const std::string& key);

  // Each once, in the file's order.
  std::vector<std::string> keys;
  // Any text can be a key, so only the broker can tell: those of the first so many that match
  // nothing are titles and headers.
  std::size_t maybe_headings = 0;
  std::uint64_t duplicates = 0;
  std::unordered_set<std::string> seen;
};

// Takes a key on each line, or a table. For a table, `column` must name the column of keys, by its
// header or its number from 1.
absl::StatusOr<KeyFile> ParseKeyFile(std::string_view text, const std::string& column);

}  // namespace escrow::ctl
