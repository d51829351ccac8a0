#include "tools/escrowctl/lists/id_file.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "broker/core/base/ids.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/cli/text.h"
#include "tools/escrowctl/lists/csv_rows.h"
#include "tools/escrowctl/lists/json_list.h"

namespace escrow::ctl {
namespace {

constexpr const char* kIdExample = "5f0c2a9e41d7b386-17";

std::optional<core::MessageId> MessageNamedBy(std::string_view text) {
  return core::MessageId::Parse(absl::AsciiStrToLower(std::string(text)));
}

bool IsId(const std::string& cell) { return MessageNamedBy(cell).has_value(); }

bool MentionsId(std::string_view text, const std::string& separators) {
  const auto cells = absl::StrSplit(absl::string_view(text.data(), text.size()),
                                    absl::ByAnyChar(separators), absl::SkipEmpty());
  return absl::c_any_of(
      cells, [](absl::string_view cell) { return IsId(Unwrapped({cell.data(), cell.size()})); });
}

bool HasSwallowedId(std::string_view cell, char separator, std::size_t /*width*/) {
  const auto has = [&](char c) { return cell.find(c) != std::string_view::npos; };
  if (!has('\n') && !has('\r') && !(has('"') && has(separator))) return false;
  return MentionsId(cell, {separator, '\r', '\n', '"'});
}

// A cell such as "#" or "#1042" may begin a row of a table.
bool IsCommentAmongIds(const CsvRow& row, char separator) {
  const std::string& first = row.cells.front();
  return first.starts_with('#') &&
         (first.starts_with("# ") || (first == "#" && separator == ' ') || row.cells.size() == 1 ||
          IsId(first.substr(1, first.find(' ') - 1)));
}

CsvDialect DialectOfIds(char separator) { return {separator, IsCommentAmongIds, HasSwallowedId}; }

// Gives false unless `text` is an id.
bool AddId(const std::string& text, std::unordered_set<std::string>& seen, IdFile& file) {
  const std::optional<core::MessageId> message = MessageNamedBy(text);
  if (!message) return false;
  file.message_ids.push_back(message->ToString());
  const std::string id = message->transaction.ToString();
  seen.insert(id).second ? file.ids.push_back(id) : void(++file.duplicates);
  return true;
}

// Keeps a mistyped first id from passing for a header.
bool ResemblesId(const std::string& cell) {
  constexpr std::size_t kShortest = 12;
  const std::string word = cell.substr(0, cell.find(' '));
  const std::size_t digits = std::ranges::count_if(word, absl::ascii_isxdigit);
  return word.size() >= kShortest && 4 * digits >= 3 * word.size();
}

// The one that gives the most ids. Spaces, as in escrowctl's own tables, are the last resort.
char FindSeparator(std::string_view text) {
  std::pair<std::size_t, char> best = {0, ' '};
  for (const char separator : {',', ';', '\t', '|'}) {
    std::size_t ids = 0;
    const auto count = [&](const CsvRow& row) {
      ids += std::ranges::count_if(row.cells, IsId);
      return absl::OkStatus();
    };
    // An id that a stray quote has swallowed counts for half.
    const bool has_swallowed =
        !ForEachRow(text.substr(0, 64 * kKiB), DialectOfIds(separator), count).ok();
    const std::size_t score = (2 * ids) + (has_swallowed ? 1 : 0);
    if (score > best.first) best = {score, separator};
  }
  return best.second;
}

absl::StatusOr<std::size_t> FindOnlyColumnOfIds(std::string_view text, char separator) {
  std::set<std::size_t> columns;
  const auto visit = [&](const CsvRow& row) {
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      if (IsId(row.cells[i])) columns.insert(i);
    }
    if (columns.size() <= 1) return absl::OkStatus();
    return Refused("line ", row.line, ": columns ", *columns.begin() + 1, " and ",
                   *columns.rbegin() + 1, " both have ids. Choose one with --column.");
  };
  ESCROW_RETURN_IF_ERROR(ForEachRow(text, DialectOfIds(separator), visit));
  if (!columns.empty()) return *columns.begin();
  return Refused("it has no id such as ", kIdExample,
                 ". Give one on each line, or a column of them saved as CSV.");
}

absl::StatusOr<std::size_t> FindNamedColumn(std::string_view text, char separator,
                                            const std::string& name) {
  if (std::size_t number = 0; absl::SimpleAtoi(name, &number) && number > 0) return number - 1;
  std::optional<std::size_t> column;
  bool is_below_header = false;
  const auto visit = [&](const CsvRow& row) {
    is_below_header = is_below_header || std::ranges::any_of(row.cells, IsId);
    for (std::size_t i = 0; i < row.cells.size() && !column && !is_below_header; ++i) {
      if (absl::EqualsIgnoreCase(row.cells[i], name)) column = i;
    }
    return absl::OkStatus();
  };
  ESCROW_RETURN_IF_ERROR(ForEachRow(text, DialectOfIds(separator), visit));
  if (column) return *column;
  return Refused("no column is headed '", name, "'. --column also takes a number from 1.");
}

absl::StatusOr<IdFile> ReadColumn(std::string_view text, char separator, std::size_t column) {
  IdFile file;
  std::unordered_set<std::string> seen;
  std::vector<std::string> header;
  const auto visit = [&](const CsvRow& row) {
    const std::string cell = column < row.cells.size() ? row.cells[column] : "";
    if (AddId(cell, seen, file)) {
      if (file.ids.size() <= kLongestList) return absl::OkStatus();
      return Refused("it has over ", kLongestList, " ids. Split it.");
    }
    if ((!file.ids.empty() || ResemblesId(cell)) && row.cells != header) {
      return Refused("line ", row.line, ": column ", column + 1, " has '", Shortened(cell, 60),
                     "', which is not an id such as ", kIdExample, ". Mend or remove the line.");
    }
    header = row.cells;
    file.header = cell;
    ++file.heading_rows;
    return absl::OkStatus();
  };
  ESCROW_RETURN_IF_ERROR(ForEachRow(text, DialectOfIds(separator), visit));
  if (file.ids.empty())
    return Refused("column ", column + 1, " has no id such as ", kIdExample,
                   ". If it has business keys, add --keys.");
  return file;
}

absl::StatusOr<ListFile> ReadJsonList(std::string_view text, const std::string& column,
                                      bool has_keys) {
  const char* const usual_field = has_keys ? "keys" : "id";
  ESCROW_ASSIGN_OR_RETURN(const JsonList list,
                          ParseJsonList(text, column.empty() ? usual_field : column));
  const std::vector<std::string>& values = list.values;
  if (has_keys || (!values.empty() && std::ranges::none_of(values, IsId))) {
    // The `id` of a database's row may well be the number of some other order.
    if (!has_keys && list.has_objects && column.empty()) {
      return Refused("its field 'id' has no id such as ", kIdExample,
                     ". Name the field that has the keys with --column.");
    }
    KeyFile file;
    for (const std::string& key : values) ESCROW_RETURN_IF_ERROR(file.Add(key));
    return ListFile(std::move(file));
  }
  IdFile file;
  std::unordered_set<std::string> seen;
  for (const std::string& value : values) {
    if (AddId(value, seen, file)) continue;
    return Refused("it has ids, but '", Shortened(value, 60), "' is not one. Mend or remove that.");
  }
  return ListFile(std::move(file));
}

absl::StatusOr<std::string_view> AsPlainText(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return Refused("it has zero bytes, as UTF-16 or a workbook has. Save it as CSV, in UTF-8.");
  }
  if (text.starts_with(kUtf8Bom)) text.remove_prefix(kUtf8Bom.size());
  return text;
}

}  // namespace

std::optional<std::string> TransactionNamedBy(std::string_view text) {
  const auto id = MessageNamedBy(text);
  return id ? std::optional(id->transaction.ToString()) : std::nullopt;
}

absl::StatusOr<IdFile> ParseIdFile(std::string_view text, const std::string& column) {
  ESCROW_ASSIGN_OR_RETURN(text, AsPlainText(text));
  const char separator = FindSeparator(text);
  ESCROW_ASSIGN_OR_RETURN(const std::size_t found, column.empty()
                                                       ? FindOnlyColumnOfIds(text, separator)
                                                       : FindNamedColumn(text, separator, column));
  return ReadColumn(text, separator, found);
}

absl::StatusOr<ListFile> ParseListFile(std::string_view text, const std::string& column,
                                       bool has_keys) {
  ESCROW_ASSIGN_OR_RETURN(text, AsPlainText(text));
  if (BeginsAsJson(text)) return ReadJsonList(text, column, has_keys);
  if (has_keys || !MentionsId(text, ",;|\t\r\n \"")) {
    ESCROW_ASSIGN_OR_RETURN(KeyFile keys, ParseKeyFile(text, column));
    return ListFile(std::move(keys));
  }
  ESCROW_ASSIGN_OR_RETURN(IdFile ids, ParseIdFile(text, column));
  return ListFile(std::move(ids));
}

}  // namespace escrow::ctl
