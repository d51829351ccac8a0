#include "tools/escrowctl/txn/id_file.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "broker/core/ids.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "tools/escrowctl/failure.h"
#include "tools/escrowctl/input.h"
#include "tools/escrowctl/text.h"

namespace escrow::ctl {
namespace {

constexpr std::size_t kMostIds = 1'000'000;
constexpr std::size_t kMostColumns = 16'384;
constexpr const char* kIdExample = "5f0c2a9e41d7b386-17";
constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

// Takes off what is invisible, and the marks by which spreadsheets keep a cell as text.
std::string Bare(std::string_view cell) {
  constexpr std::array<std::string_view, 8> kWrapping = {" ",  "\t",     "'",      "=",
                                                         "\"", "\u00a0", "\u200b", kUtf8Mark};
  for (std::size_t before = 0; std::exchange(before, cell.size()) != cell.size();) {
    for (const std::string_view wrapping : kWrapping) {
      if (cell.starts_with(wrapping)) cell.remove_prefix(wrapping.size());
      if (cell.ends_with(wrapping)) cell.remove_suffix(wrapping.size());
    }
  }
  return std::string(cell);
}

// The rows of CSV and its kin. Blank rows, and comments that begin with '#', are passed over.
class RowReader {
 public:
  RowReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  bool Next() {
    while (!rest_.empty()) {
      line_ = next_line_;
      if (rest_.starts_with(kUtf8Mark)) rest_.remove_prefix(kUtf8Mark.size());
      if (AtComment()) TakeUntil("\r\n");
      cells_.clear();
      do {
        std::string cell = TakeCell();
        if (cells_.size() < kMostColumns) cells_.push_back(std::move(cell));
      } while (Take(separator_));
      Take('\r');
      Take('\n');
      ++next_line_;
      if (!std::ranges::all_of(cells_, &std::string::empty)) return true;
    }
    return false;
  }

  const std::vector<std::string>& cells() const { return cells_; }
  std::string cell(std::size_t column) const {
    return column < cells_.size() ? cells_[column] : "";
  }
  std::uint64_t line() const { return line_; }
  // Then the row has swallowed the rest of the file.
  bool quote_is_open() const { return quote_is_open_; }

 private:
  // A cell such as "#" or "#1042" may begin a row of a table.
  bool AtComment() const {
    if (!rest_.starts_with('#')) return false;
    const std::string_view line = rest_.substr(0, rest_.find_first_of("\r\n"));
    const std::string_view word =
        line.substr(1, line.find_first_of(std::string{separator_, ' '}) - 1);
    return line.starts_with("# ") || line.find(separator_) == std::string_view::npos ||
           TransactionNamedBy(word).has_value();
  }

  bool Take(char c) {
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view TakeUntil(std::string_view ends) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(ends));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string TakeCell() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    std::string cell;
    // A doubled quote reads as two quoted pieces.
    while (Take('"')) {
      cell += TakeUntil("\"");
      quote_is_open_ = !Take('"');
    }
    next_line_ += std::ranges::count(cell, '\n');
    cell += TakeUntil(std::string{separator_, '\r', '\n'});
    return Bare(cell);
  }

  std::string_view rest_;
  char separator_;
  std::vector<std::string> cells_;
  std::uint64_t line_ = 0;
  std::uint64_t next_line_ = 1;
  bool quote_is_open_ = false;
};

bool IsId(const std::string& cell) { return TransactionNamedBy(cell).has_value(); }

// Keeps a mistyped first id from passing for a header.
bool ResemblesId(const std::string& cell) {
  constexpr std::size_t kShortest = 12;
  const std::string word = cell.substr(0, cell.find(' '));
  const std::size_t digits = std::ranges::count_if(word, absl::ascii_isxdigit);
  return word.size() >= kShortest && 4 * digits >= 3 * word.size();
}

// The one that lays the most ids bare. Spaces, as in escrowctl's own tables, are the last resort.
char FindSeparator(std::string_view text) {
  std::pair<std::size_t, char> best = {0, ' '};
  for (const char separator : {',', ';', '\t', '|'}) {
    std::size_t ids = 0;
    for (RowReader rows(text.substr(0, 64 * kKiB), separator); rows.Next();) {
      ids += std::ranges::count_if(rows.cells(), IsId);
    }
    if (ids > best.first) best = {ids, separator};
  }
  return best.second;
}

absl::StatusOr<std::size_t> FindOnlyColumnOfIds(RowReader rows) {
  std::set<std::size_t> columns;
  while (rows.Next()) {
    for (std::size_t i = 0; i < rows.cells().size(); ++i) {
      if (IsId(rows.cells()[i])) columns.insert(i);
    }
    if (columns.size() > 1) {
      return Refused("line ", rows.line(), ": columns ", *columns.begin() + 1, " and ",
                     *columns.rbegin() + 1, " both have ids. Choose one with --column.");
    }
  }
  if (!columns.empty()) return *columns.begin();
  return Refused("it has no id such as ", kIdExample,
                 ". Give one on each line, or a column of them saved as CSV.");
}

absl::StatusOr<std::size_t> FindNamedColumn(RowReader rows, const std::string& name) {
  if (std::size_t number = 0; absl::SimpleAtoi(name, &number) && number > 0) return number - 1;
  while (rows.Next() && std::ranges::none_of(rows.cells(), IsId)) {
    for (std::size_t i = 0; i < rows.cells().size(); ++i) {
      if (absl::EqualsIgnoreCase(rows.cells()[i], name)) return i;
    }
  }
  return Refused("no column is headed '", name, "'. --column also takes a number from 1.");
}

absl::StatusOr<IdFile> ReadColumn(RowReader rows, std::size_t column) {
  IdFile file;
  std::unordered_set<std::string> seen;
  std::vector<std::string> header;
  while (rows.Next()) {
    if (rows.quote_is_open()) return Refused("line ", rows.line(), ": a quote is never closed.");
    const std::string cell = rows.cell(column);
    if (const std::optional<std::string> id = TransactionNamedBy(cell)) {
      seen.insert(*id).second ? file.ids.push_back(*id) : void(++file.duplicates);
    } else if ((file.ids.empty() && !ResemblesId(cell)) || rows.cells() == header) {
      header = rows.cells();
      file.header = cell;
      ++file.heading_rows;
    } else {
      return Refused("line ", rows.line(), ": column ", column + 1, " has '", Shortened(cell, 60),
                     "', which is not an id such as ", kIdExample, ". Mend or remove the line.");
    }
    if (file.ids.size() > kMostIds) return Refused("it has over ", kMostIds, " ids. Split it.");
  }
  if (file.ids.empty())
    return Refused("column ", column + 1, " has no id such as ", kIdExample, ".");
  return file;
}

}  // namespace

std::optional<std::string> TransactionNamedBy(std::string_view text) {
  const auto id = core::MessageId::Parse(absl::AsciiStrToLower(std::string(text)));
  return id ? std::optional(id->transaction.ToString()) : std::nullopt;
}

absl::StatusOr<IdFile> ParseIdFile(std::string bytes, const std::string& column) {
  ESCROW_ASSIGN_OR_RETURN(const std::string text, WithoutUtf16(std::move(bytes)));
  if (text.find('\0') != std::string::npos) {
    return Refused("it is not text. Save it as CSV, in UTF-8.");
  }
  const RowReader rows(text, FindSeparator(text));
  ESCROW_ASSIGN_OR_RETURN(const std::size_t found, column.empty() ? FindOnlyColumnOfIds(rows)
                                                                  : FindNamedColumn(rows, column));
  return ReadColumn(rows, found);
}

}  // namespace escrow::ctl
