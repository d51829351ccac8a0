// One result, two renderings. A command builds its result as JSON; people get the columns that it
// names. Everything that is written passes through here, and is made safe for a terminal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace escrow::ctl {

using Json = nlohmann::ordered_json;

// Ways to show a value to people.
std::string AsText(const Json& value);
std::string AsTime(const Json& unix_ms);
std::string AsDuration(const Json& ms);
// The same, to the second once it is over one.
std::string AsAge(const Json& ms);
std::string AsSize(const Json& bytes);
// Leaves a field out if it is 0.
std::string AsCountIfAny(const Json& count);

// "1 id", "2 ids".
std::string Counted(std::uint64_t count, const std::string& noun);

struct Column {
  std::string title;
  // The field to show; a missing, null or empty one is shown as "-". With "", `format` is given the
  // whole row.
  std::string key;
  std::string (*format)(const Json&) = AsText;
};
using Columns = std::vector<Column>;

// Text for people, made of safe pieces.
class Report {
 public:
  Report& Line(std::string_view text = "");
  // A line for each field that has a value.
  Report& Fields(const Json& object, const Columns& fields);
  Report& Table(const Json& rows, const Columns& columns);
  // Only the first rows, and then `More`.
  Report& TableUpTo(std::size_t most, const Json& rows, const Columns& columns,
                    const std::string& where_all);
  // Says how many were left out, if any.
  Report& More(std::size_t count, std::size_t shown, const std::string& where_all);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// Standard output. An OK means that the operating system has taken the bytes.
class Output {
 public:
  explicit Output(bool json) : json_(json) {}

  bool json() const { return json_; }
  absl::Status Print(const Json& result, const Report& for_people) const;

 private:
  bool json_;
};

// Prints a list of any length as it arrives: a table, or a JSON array with a row on each line.
class ListPrinter {
 public:
  ListPrinter(const Output& output, Columns columns);

  absl::Status Print(const Json& rows);
  // Keeps the whole list to the rows that --limit allows, and gives whether to go on.
  absl::StatusOr<bool> PrintUpTo(std::uint64_t limit, Json rows);
  // Ends the list, and passes on `status`, which is how the listing went. After a failure the rows
  // so far still form an array, but no rows are not passed off as an empty list.
  absl::Status Finish(const absl::Status& status, std::string_view if_empty) const;

  std::size_t count() const { return count_; }

 private:
  bool json_;
  Columns columns_;
  std::vector<std::size_t> widths_;
  std::size_t count_ = 0;
};

// Writes the bytes as they are, unless standard output is a terminal.
absl::Status PrintRaw(std::string_view bytes);

// The same, and ends the line.
absl::Status PrintLine(std::string_view bytes);

// For results that come without end.
absl::Status PrintJsonLine(const Json& value);

// Both write to standard error.
void PrintNotice(std::string_view text);
void PrintNotice(const Report& report);

// A line on standard error that is rewritten as work goes on, and erased at the end. It is shown
// only on a terminal.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Show(""); }

  static void Show(std::string_view text);
  static void ShowBar(std::string_view label, std::size_t done, std::size_t total);
};

// Asks on standard error and reads the answer from standard input. Only "y" and "yes" agree.
bool Confirm(const Report& background, std::string_view question);

}  // namespace escrow::ctl
