#include "tools/escrowctl/lists/key_file.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/cli/text.h"
#include "tools/escrowctl/lists/csv_rows.h"

namespace escrow::ctl {
namespace {

// "#1042" is an order number.
bool IsCommentAmongKeys(const CsvRow& row, char /*separator*/) {
  return row.cells.front().starts_with("# ") || (row.cells.size() == 1 && row.cells[0] == "#");
}

// A note may have several lines, but not one that is as wide as a row.
bool HasSwallowedRow(std::string_view cell, char separator, std::size_t width) {
  const std::size_t line_end = cell.find_first_of("\r\n");
  return line_end != std::string_view::npos &&
         std::cmp_greater_equal(std::ranges::count(cell.substr(line_end), separator) + 1, width);
}

CsvDialect DialectOfKeys(char separator) {
  return {separator, IsCommentAmongKeys, HasSwallowedRow};
}

// The one that splits the most rows. A comma loses a tie, since it may be a decimal one.
char FindSeparatorOfKeys(std::string_view text) {
  std::pair<std::size_t, char> best = {0, ','};
  for (const char separator : {'\t', ';', '|', ','}) {
    std::size_t split = 0;
    const auto count = [&](const CsvRow& row) {
      split += row.cells.size() > 1 ? 1 : 0;
      return absl::OkStatus();
    };
    ForEachRow(text.substr(0, 64 * kKiB), DialectOfKeys(separator), count).IgnoreError();
    if (split > best.first) best = {split, separator};
  }
  return best.second;
}

bool ResemblesKey(const std::string& cell) {
  return std::ranges::any_of(cell, absl::ascii_isdigit) && !absl::StrContains(cell, ' ');
}

absl::Status AddCell(const CsvRow& row, std::size_t column, KeyFile& file) {
  if (column >= row.cells.size() || row.cells[column].empty()) {
    return Refused("line ", row.line, ": column ", column + 1,
                   " has no key. Mend or remove the line.");
  }
  const absl::Status added = file.Add(row.cells[column]);
  return added.ok() ? added : Prefixed(added, "line ", row.line);
}

// A separator within a cell that lacks its quotes moves the later cells on. Any text can be a key,
// so only the row's width tells that an amount has come to stand in the place of one.
absl::Status CheckWidth(const CsvRow& row, const CsvRow& model) {
  if (row.cells.size() <= model.cells.size()) return absl::OkStatus();
  return Refused("line ", row.line, " has ", row.cells.size(), " columns, and line ", model.line,
                 " has ", model.cells.size(),
                 ". Put quotes around a cell that has a separator in it.");
}

absl::Status ReadUnderHeader(std::string_view text, const CsvDialect& dialect,
                             const std::string& name, KeyFile& file) {
  std::optional<CsvRow> header;
  std::size_t column = 0;
  const auto visit = [&](const CsvRow& row) {
    if (header) {
      ESCROW_RETURN_IF_ERROR(CheckWidth(row, *header));
      return row.cells == header->cells ? absl::OkStatus() : AddCell(row, column, file);
    }
    const auto named = std::ranges::find_if(
        row.cells, [&](const std::string& cell) { return absl::EqualsIgnoreCase(cell, name); });
    if (named != row.cells.end()) header = row;
    column = named - row.cells.begin();
    return absl::OkStatus();
  };
  ESCROW_RETURN_IF_ERROR(ForEachRow(text, dialect, visit));
  if (header) return absl::OkStatus();
  return Refused("no column is headed '", name, "'. --column also takes a number from 1.");
}

absl::Status FindOnlyCell(const CsvRow& row, std::optional<std::size_t>& column) {
  for (std::size_t i = 0; i < row.cells.size(); ++i) {
    if (row.cells[i].empty()) continue;
    if (column.value_or(i) != i) {
      return Refused("line ", row.line,
                     " has several columns. Name the one with the keys with --column.");
    }
    column = i;
  }
  return absl::OkStatus();
}

// What stands above the first row that resembles a key may be a title or a header.
absl::Status ReadWithoutHeader(std::string_view text, const CsvDialect& dialect,
                               std::optional<std::size_t> chosen, KeyFile& file) {
  std::uint64_t first_line = 0;
  const auto find_first = [&](const CsvRow& row) {
    if (first_line == 0 && std::ranges::any_of(row.cells, ResemblesKey)) first_line = row.line;
    return absl::OkStatus();
  };
  ESCROW_RETURN_IF_ERROR(ForEachRow(text, dialect, find_first));

  std::optional<std::size_t> column = chosen;
  std::optional<CsvRow> first;
  const auto visit = [&](const CsvRow& row) {
    if (row.line >= first_line) {
      if (!chosen) ESCROW_RETURN_IF_ERROR(FindOnlyCell(row, column));
      if (!first) first = row;
      // Nothing can move the first column.
      if (chosen.value_or(0) > 0) {
        ESCROW_RETURN_IF_ERROR(CheckWidth(row, *first));
        ESCROW_RETURN_IF_ERROR(CheckWidth(*first, row));
      }
      return AddCell(row, column.value_or(0), file);
    }
    const std::size_t at = chosen.value_or(0);
    if (at >= row.cells.size() || row.cells[at].empty() || !IsUtf8(row.cells[at]))
      return absl::OkStatus();
    absl::Status added = AddCell(row, at, file);
    file.maybe_headings = file.keys.size();
    return added;
  };
  return ForEachRow(text, dialect, visit);
}

}  // namespace

absl::Status KeyFile::Add(const std::string& key) {
  if (!IsUtf8(key))
    return Refused("'", Shortened(key, 60), "' is not UTF-8. Save the file as UTF-8.");
  if (key.find_first_of("\r\n") != std::string::npos) return Refused("a quote is never closed.");
  seen.insert(key).second ? keys.push_back(key) : void(++duplicates);
  if (keys.size() <= kLongestList) return absl::OkStatus();
  return Refused("it has over ", kLongestList, " keys. Split it.");
}

absl::StatusOr<KeyFile> ParseKeyFile(std::string_view text, const std::string& column) {
  const CsvDialect dialect = DialectOfKeys(FindSeparatorOfKeys(text));
  KeyFile file;
  if (std::size_t number = 0; absl::SimpleAtoi(column, &number) && number > 0) {
    ESCROW_RETURN_IF_ERROR(ReadWithoutHeader(text, dialect, number - 1, file));
  } else if (column.empty()) {
    ESCROW_RETURN_IF_ERROR(ReadWithoutHeader(text, dialect, std::nullopt, file));
  } else {
    ESCROW_RETURN_IF_ERROR(ReadUnderHeader(text, dialect, column, file));
  }
  if (!file.keys.empty()) return file;
  return Refused("it has no id and no key. Give one on each line, or a column of them as CSV.");
}

}  // namespace escrow::ctl
