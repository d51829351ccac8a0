#include "tools/bench/compare/output/page.h"

#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <map>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/status_macros.h"
#include "tools/bench/compare/output/chart.h"
#include "tools/bench/compare/output/tables.h"

namespace escrow::bench {
namespace {

constexpr const char* kChartFile = "comparison.svg";

absl::StatusOr<std::string> ReadPage(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::ostringstream text;
  if (text << file.rdbuf()) return text.str();
  return absl::InvalidArgumentError(path.string() + " is empty or cannot be read");
}

// A failure leaves the old file whole.
absl::Status ReplaceFile(const std::filesystem::path& path, const std::string& text) {
  const std::string draft = path.string() + ".new";
  std::ofstream file(draft);
  file << text;
  file.close();
  if (file && std::rename(draft.c_str(), path.c_str()) == 0) return absl::OkStatus();
  const absl::Status failure = absl::ErrnoToStatus(errno, "cannot write " + path.string());
  std::remove(draft.c_str());
  return failure;
}

absl::Status ReplaceBlock(std::string& page, const std::string& name, const std::string& text) {
  const std::string begin = "<!-- " + name + ": begin -->";
  const std::string end = "<!-- " + name + ": end -->";
  const std::size_t from = page.find(begin);
  const std::size_t to = page.find(end, from);
  if (to == std::string::npos) {
    return absl::InvalidArgumentError("the page needs a line " + begin + " and below it " + end);
  }
  page.replace(from, to - from, absl::StrCat(begin, "\n\n", text, "\n"));
  return absl::OkStatus();
}

// Lines after the first begin with `indent`.
std::string Wrapped(const std::string& paragraph, const std::string& indent = "") {
  constexpr std::size_t kWidth = 100;
  std::string text;
  std::string line;
  for (const absl::string_view word : absl::StrSplit(paragraph, ' ')) {
    if (line.size() + word.size() >= kWidth) {
      text += std::exchange(line, indent) + "\n";
    } else if (!line.empty()) {
      line += ' ';
    }
    absl::StrAppend(&line, word);
  }
  return text + line + "\n";
}

std::string MethodOf(const Comparison& comparison, const Contender::Label& contender) {
  std::map<std::string, std::vector<std::string>> rows_by_variant;
  for (const Workload& workload : comparison.workloads) {
    const Cell* cell = comparison.Find(workload, contender.name);
    if (cell == nullptr || cell->trials.empty()) continue;
    rows_by_variant[cell->variant.text].push_back("`" + workload.name + "`");
  }
  std::string text = absl::StrCat("- **", contender.title, "** ", contender.method);
  if (contender.is_limit) {
    absl::StrAppend(&text, " Its turn lasts at most ", FormatDuration(kLongestLimitTurn), ".");
  }
  const auto add = [](std::string* out, const auto& variant) {
    absl::StrAppend(out, variant.first, " for ", absl::StrJoin(variant.second, ", "));
  };
  if (!rows_by_variant.empty()) {
    absl::StrAppend(&text, " The best was used: ", absl::StrJoin(rows_by_variant, "; ", add), ".");
  }
  return Wrapped(text, "  ");
}

// `counted` is a sentence on how the commits were checked.
std::string TableBlock(const Results& results, const Comparison& comparison,
                       const std::string& tables, const char* counted) {
  std::string text = tables + "\n";
  text += Wrapped(absl::StrCat(
      "Measured on ", results.date, " with ", results.machine,
      comparison.versions.empty() ? "" : "; ", absl::StrJoin(comparison.versions, ", "),
      ". Servers and load share the cores and talk over loopback. A figure is the median of ",
      results.options.rounds, results.options.rounds == 1 ? " round of " : " rounds of ",
      FormatDuration(results.options.duration),
      ", with the range in brackets. Within a round the contenders take turns on each row. Bodies "
      "are 1 KiB of random data unless stated. ",
      counted));
  text += "\n";
  for (const Contender::Label& contender : comparison.contenders)
    text += MethodOf(comparison, contender);
  return text;
}

std::string ComparisonBlock(const Results& results) {
  return absl::StrCat(
      "![A chart of the rates in the table below](", kChartFile, ")\n\n",
      TableBlock(results, *results.comparison, ComparisonTables(*results.comparison),
                 "After each turn, the server's own count and the consumer's were equal to the "
                 "commits."));
}

std::string ClassicBlock(const Results& results) {
  return TableBlock(results, *results.classic, ComparisonTables(*results.classic),
                    "After each turn, the consumer's count or else the server's was equal to the "
                    "commits.");
}

std::string OrdersBlock(const Results& results) {
  return TableBlock(
      results, *results.orders, OrdersTable(*results.orders),
      "After each turn, the consumer had an event for each order in the database, and no other.");
}

std::string SoakBlock(const Results& results) {
  return absl::StrCat(
      SoakTable(*results.soak), "\n",
      Wrapped(absl::StrCat("Measured on ", results.date, " with ", results.machine, ": one run of ",
                           FormatDuration(results.soak->duration),
                           " with 256 in flight and no consumer, under `--retention-size ",
                           FormatByteSize(kSoakRetention), "`. The topic counted all of its ",
                           Rounded(static_cast<double>(results.soak->committed)),
                           " transactions.")));
}

}  // namespace

absl::Status CheckPage(const std::filesystem::path& page) {
  if (::access(absolute(page).parent_path().c_str(), W_OK) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write beside " + page.string());
  }
  ESCROW_ASSIGN_OR_RETURN(std::string text, ReadPage(page));
  ESCROW_RETURN_IF_ERROR(ReplaceBlock(text, "comparison", ""));
  ESCROW_RETURN_IF_ERROR(ReplaceBlock(text, "soak", ""));
  ESCROW_RETURN_IF_ERROR(ReplaceBlock(text, "orders", ""));
  return ReplaceBlock(text, "classic", "");
}

absl::Status WritePage(const std::filesystem::path& page, const Results& results) {
  ESCROW_ASSIGN_OR_RETURN(std::string text, ReadPage(page));
  if (results.soak) ESCROW_RETURN_IF_ERROR(ReplaceBlock(text, "soak", SoakBlock(results)));
  if (results.orders) ESCROW_RETURN_IF_ERROR(ReplaceBlock(text, "orders", OrdersBlock(results)));
  if (results.classic) ESCROW_RETURN_IF_ERROR(ReplaceBlock(text, "classic", ClassicBlock(results)));
  if (results.comparison) {
    ESCROW_RETURN_IF_ERROR(ReplaceBlock(text, "comparison", ComparisonBlock(results)));
    ESCROW_RETURN_IF_ERROR(
        ReplaceFile(page.parent_path() / kChartFile, Chart(*results.comparison)));
  }
  return ReplaceFile(page, text);
}

}  // namespace escrow::bench
