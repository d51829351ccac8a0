#include "tools/escrowctl/lists/csv_rows.h"

#include <csv.h>

#include <algorithm>
#include <array>
#include <utility>

#include "common/units.h"
#include "tools/escrowctl/cli/failure.h"

namespace escrow::ctl {
namespace {

constexpr std::size_t kMostColumns = 16'384;

// Gathers the cells that libcsv finds.
struct CsvRows {
  void OnCell(std::string_view cell) {
    if (dialect.has_run_on(cell, dialect.separator, width)) {
      status.Update(Refused("line ", row.line, ": a quote is never closed."));
    }
    quoted_lines += std::ranges::count(cell, '\n');
    const bool is_padding = dialect.separator == ' ' && cell.empty();
    if (!is_padding && row.cells.size() < kMostColumns) row.cells.push_back(Unwrapped(cell));
  }

  void OnRowEnd(int end) {
    if (status.ok() && !std::ranges::all_of(row.cells, &std::string::empty) &&
        !dialect.is_comment(row, dialect.separator)) {
      width = row.cells.size();
      status = visit(row);
    }
    const bool is_crlf = std::exchange(last_end, end) == '\r' && end == '\n' && row.cells.empty();
    row = {.line = row.line + std::exchange(quoted_lines, 0) + (is_crlf ? 0 : 1)};
  }

  CsvDialect dialect;
  absl::FunctionRef<absl::Status(const CsvRow&)> visit;
  CsvRow row;
  std::size_t width = 0;
  std::uint64_t quoted_lines = 0;
  int last_end = 0;
  absl::Status status;
};

}  // namespace

std::string Unwrapped(std::string_view cell) {
  constexpr std::array<std::string_view, 7> kWrapping = {" ",      "\t",     "'",     "\"",
                                                         "\u00a0", "\u200b", kUtf8Bom};
  for (std::size_t before = 0; std::exchange(before, cell.size()) != cell.size();) {
    if (cell.starts_with('=')) cell.remove_prefix(1);
    for (const std::string_view wrapping : kWrapping) {
      if (cell.starts_with(wrapping)) cell.remove_prefix(wrapping.size());
      if (cell.ends_with(wrapping)) cell.remove_suffix(wrapping.size());
    }
  }
  return std::string(cell);
}

absl::Status ForEachRow(std::string_view text, const CsvDialect& dialect,
                        absl::FunctionRef<absl::Status(const CsvRow&)> visit) {
  const auto on_cell = [](void* cell, std::size_t size, void* rows) {
    static_cast<CsvRows*>(rows)->OnCell({static_cast<const char*>(cell), size});
  };
  const auto on_row_end = [](int end, void* rows) { static_cast<CsvRows*>(rows)->OnRowEnd(end); };
  CsvRows rows = {.dialect = dialect, .visit = visit};
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  csv_set_delim(&parser, dialect.separator);
  csv_set_blk_size(&parser, kMiB);
  // In escrowctl's own tables a quote means nothing.
  if (dialect.separator == ' ') csv_set_quote(&parser, '\0');
  if (csv_parse(&parser, text.data(), text.size(), on_cell, on_row_end, &rows) < text.size()) {
    rows.status.Update(Refused(csv_strerror(csv_error(&parser)), "."));
  }
  csv_fini(&parser, on_cell, on_row_end, &rows);
  csv_free(&parser);
  return rows.status;
}

}  // namespace escrow::ctl
