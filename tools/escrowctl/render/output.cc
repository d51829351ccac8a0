#include "tools/escrowctl/render/output.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <iostream>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "common/status_macros.h"
#include "common/units.h"
#include "tools/escrowctl/cli/failure.h"
#include "tools/escrowctl/cli/text.h"

namespace escrow::ctl {
namespace {

constexpr std::size_t kColumnGap = 2;
// A longer cell pushes the rest of its own row aside, instead of widening every row.
constexpr std::size_t kWidestColumn = 48;

absl::Status WriteOut(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) == bytes.size() &&
      std::fflush(stdout) == 0) {
    return absl::OkStatus();
  }
  return Refused("cannot write the output: ", std::generic_category().message(errno));
}

// Pure ASCII, which is as safe on a terminal as it is exact for a parser.
std::string Serialized(const Json& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::string Cell(const Json& row, const Column& column) {
  if (column.key.empty()) return Printable(column.format(row));
  const auto value = row.find(column.key);
  return value == row.end() || value->is_null() ? "" : Printable(column.format(*value));
}

void AppendPadded(std::string& text, const std::string& cell, std::size_t width) {
  text += cell;
  text.append(width - std::min(width, CountCharacters(cell)) + kColumnGap, ' ');
}

// `widths` only grow, so that the later parts of a table line up with the earlier if they can.
std::string TableText(const Json& rows, const Columns& columns, bool with_titles,
                      std::vector<std::size_t>& widths) {
  std::vector<std::vector<std::string>> lines;
  if (with_titles) {
    lines.emplace_back();
    for (const Column& column : columns) lines.back().push_back(column.title);
  }
  for (const Json& row : rows) {
    lines.emplace_back();
    for (const Column& column : columns) {
      std::string cell = Cell(row, column);
      lines.back().push_back(cell.empty() ? "-" : std::move(cell));
    }
  }

  const std::size_t last = columns.size() - 1;
  widths.resize(last);
  for (const auto& line : lines) {
    for (std::size_t i = 0; i < last; ++i) {
      widths[i] = std::clamp(CountCharacters(line[i]), widths[i], kWidestColumn);
    }
  }
  std::string text;
  for (const auto& line : lines) {
    for (std::size_t i = 0; i < last; ++i) AppendPadded(text, line[i], widths[i]);
    absl::StrAppend(&text, line[last], "\n");
  }
  return text;
}

std::string ScalarText(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  return Serialized(value, -1);
}

}  // namespace

std::string AsText(const Json& value) {
  if (!value.is_structured()) return ScalarText(value);
  std::vector<std::string> pieces;
  for (const auto& item : value.items()) {
    pieces.push_back((value.is_object() ? item.key() + "=" : "") + ScalarText(item.value()));
  }
  return absl::StrJoin(pieces, ",");
}

std::string AsTime(const Json& unix_ms) {
  const absl::Time time = absl::FromUnixMillis(unix_ms.get<std::int64_t>());
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone());
}

std::string AsDuration(const Json& ms) {
  return FormatDuration(std::chrono::milliseconds(ms.get<std::int64_t>()));
}

std::string AsAge(const Json& ms) {
  const auto age = ms.get<std::int64_t>();
  return AsDuration(age < 1000 ? age : age - age % 1000);
}

std::string AsSize(const Json& bytes) { return FormatByteSize(bytes.get<std::uint64_t>()); }

std::string AsCountIfAny(const Json& count) { return count == 0 ? "" : AsText(count); }

std::string Counted(std::uint64_t count, const std::string& noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

Report& Report::Line(std::string_view text) {
  absl::StrAppend(&text_, Printable(text), "\n");
  return *this;
}

Report& Report::Fields(const Json& object, const Columns& fields) {
  std::size_t width = 0;
  for (const Column& field : fields) width = std::max(width, field.title.size());
  for (const Column& field : fields) {
    const std::string cell = Cell(object, field);
    if (cell.empty()) continue;
    AppendPadded(text_, field.title, width);
    absl::StrAppend(&text_, cell, "\n");
  }
  return *this;
}

Report& Report::Table(const Json& rows, const Columns& columns) {
  std::vector<std::size_t> widths;
  text_ += TableText(rows, columns, /*with_titles=*/true, widths);
  return *this;
}

Report& Report::TableUpTo(std::size_t most, const Json& rows, const Columns& columns,
                          const std::string& where_all) {
  Table(Json::array_t(rows.begin(), rows.begin() + std::min(rows.size(), most)), columns);
  return More(rows.size(), most, where_all);
}

Report& Report::More(std::size_t count, std::size_t shown, const std::string& where_all) {
  return count > shown ? Line(absl::StrCat("... and ", count - shown, " more; ", where_all, "."))
                       : *this;
}

absl::Status Output::Print(const Json& result, const Report& for_people) const {
  return WriteOut(json_ ? Serialized(result, 2) + "\n" : for_people.text());
}

ListPrinter::ListPrinter(const Output& output, Columns columns)
    : json_(output.json()), columns_(std::move(columns)) {}

absl::Status ListPrinter::Print(const Json& rows) {
  if (rows.empty()) return absl::OkStatus();
  const bool first = std::exchange(count_, count_ + rows.size()) == 0;
  if (!json_) return WriteOut(TableText(rows, columns_, /*with_titles=*/first, widths_));
  std::string text;
  for (const Json& row : rows) {
    absl::StrAppend(&text, first && text.empty() ? "[\n" : ",\n", Serialized(row, -1));
  }
  return WriteOut(text);
}

absl::StatusOr<bool> ListPrinter::PrintUpTo(std::uint64_t limit, Json rows) {
  const bool fits = limit == 0 || count_ + rows.size() <= limit;
  if (!fits) rows.erase(rows.begin() + (limit - count_), rows.end());
  ESCROW_RETURN_IF_ERROR(Print(rows));
  if (!fits) PrintNotice("There are more. --limit 0 lists them all.");
  return fits;
}

absl::Status ListPrinter::Finish(const absl::Status& status, std::string_view if_empty) const {
  absl::Status result = status;
  if (count_ > 0) {
    if (json_) result.Update(WriteOut("\n]\n"));
  } else if (status.ok()) {
    if (json_) return WriteOut("[]\n");
    PrintNotice(if_empty);
  }
  return result;
}

absl::Status PrintRaw(std::string_view bytes) {
  return ::isatty(STDOUT_FILENO) == 1 ? WriteOut(Printable(bytes) + "\n") : WriteOut(bytes);
}

absl::Status PrintLine(std::string_view bytes) {
  return WriteOut((::isatty(STDOUT_FILENO) == 1 ? Printable(bytes) : std::string(bytes)) + "\n");
}

absl::Status PrintJsonLine(const Json& value) { return WriteOut(Serialized(value, -1) + "\n"); }

void PrintNotice(std::string_view text) { std::cerr << Printable(text) + "\n"; }

void PrintNotice(const Report& report) { std::cerr << report.text(); }

void Progress::Show(std::string_view text) {
  if (::isatty(STDERR_FILENO) == 1) std::cerr << "\r\x1b[K" + Printable(text);
}

void Progress::ShowBar(std::string_view label, std::size_t done, std::size_t total) {
  constexpr std::size_t kWidth = 24;
  std::string bar(kWidth * done / total, '#');
  bar.resize(kWidth, '-');
  Show(absl::StrCat(std::string(label), " [", bar, "] ", done, " of ", total));
}

bool Confirm(const Report& background, std::string_view question) {
  std::cerr << background.text() << Printable(question) << " [y/N] ";
  std::string line;
  if (!std::getline(std::cin, line) || ::isatty(STDIN_FILENO) != 1) std::cerr << '\n';
  const std::string answer = absl::AsciiStrToLower(absl::StripAsciiWhitespace(line));
  return answer == "y" || answer == "yes";
}

}  // namespace escrow::ctl
