// Tables, as people type them and as spreadsheets save them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace escrow::ctl {

// Of ids or keys, in a list of any form.
inline constexpr std::size_t kLongestList = 1'000'000;
inline constexpr std::string_view kUtf8Bom = "\xEF\xBB\xBF";

// Takes off what is invisible, and the marks by which spreadsheets keep a cell as text.
std::string Unwrapped(std::string_view cell);

struct CsvRow {
  std::uint64_t line = 1;
  // Unwrapped.
  std::vector<std::string> cells;
};

// What only the reader of a table can tell.
struct CsvDialect {
  // A space stands for the padding of escrowctl's own tables.
  char separator;
  bool (*is_comment)(const CsvRow& row, char separator);
  // After a stray quote, a cell runs on over its neighbours. `width` is that of the row before.
  bool (*has_run_on)(std::string_view cell, char separator, std::size_t width);
};

// Passes over blank rows and comments. No row is visited after a failure.
absl::Status ForEachRow(std::string_view text, const CsvDialect& dialect,
                        absl::FunctionRef<absl::Status(const CsvRow&)> visit);

}  // namespace escrow::ctl
