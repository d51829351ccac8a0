// Lists of transactions, as people type them and as spreadsheets save them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/escrowctl/lists/key_file.h"

namespace escrow::ctl {

// The transaction that a transaction id or a message id names, in whichever case it is written.
std::optional<std::string> TransactionNamedBy(std::string_view text);

struct IdFile {
  // Of transactions, each once, in the file's order.
  std::vector<std::string> ids;
  // As the file has them, each in its standard spelling.
  std::vector<std::string> message_ids;
  std::uint64_t duplicates = 0;
  // Titles and headers.
  std::uint64_t heading_rows = 0;
  // What the last of them has in the column of ids. It might be a mistake for one.
  std::string header;
};

// Takes an id on each line, or a table with a column of ids. If several columns have ids, `column`
// must name one, by its header or its number from 1. Nothing is guessed: below the header, a row
// that is neither blank nor has an id fails the whole file.
absl::StatusOr<IdFile> ParseIdFile(std::string_view text, const std::string& column);

using ListFile = std::variant<IdFile, KeyFile>;

// Also takes JSON, where `column` names a field. A file without any id is a list of keys, and so is
// any file with `has_keys`.
absl::StatusOr<ListFile> ParseListFile(std::string_view text, const std::string& column,
                                       bool has_keys);

}  // namespace escrow::ctl
