#include "tools/bench/compare/output/tables.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace escrow::bench {
namespace {

using TableLine = std::vector<std::string>;

// The first line is the heading.
std::string Markdown(const std::vector<TableLine>& lines) {
  std::vector<std::size_t> widths(lines.front().size(), 1);
  for (const TableLine& line : lines) {
    for (std::size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  std::string text;
  for (const TableLine& line : lines) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      absl::StrAppend(&text, "| ", line[i], std::string(widths[i] - line[i].size() + 1, ' '));
    }
    text += "|\n";
    if (&line != &lines.front()) continue;
    for (const std::size_t width : widths) absl::StrAppend(&text, "|", std::string(width + 2, '-'));
    text += "|\n";
  }
  return text;
}

std::string CellText(const Cell* cell, const std::string& figure) {
  const std::optional<Spread> spread = cell == nullptr ? std::nullopt : cell->SpreadOf(figure);
  if (!spread) return "";
  std::string text = Rounded(spread->median);
  if (spread->least != spread->most) {
    absl::StrAppend(&text, " (", Rounded(spread->least), " to ", Rounded(spread->most), ")");
  }
  const std::string caveat = cell->Caveat();
  return caveat.empty() ? text : absl::StrCat(text, "; ", caveat);
}

}  // namespace

std::string Rounded(double value) {
  if (value <= 0) return "0";
  const int decimals = 2 - static_cast<int>(std::floor(std::log10(value)));
  if (decimals > 0) return absl::StrFormat("%.*f", decimals, value);
  const double step = std::pow(10, -decimals);
  std::string text = absl::StrFormat("%.0f", std::round(value / step) * step);
  for (std::size_t at = text.size(); at > 3; at -= 3) text.insert(at - 3, ",");
  return text;
}

std::string ComparisonTables(const Comparison& comparison) {
  std::vector<TableLine> rates = {{"Row", "Transactions per second"}};
  for (const Contender::Label& contender : comparison.contenders)
    rates[0].push_back(contender.title);
  std::vector<TableLine> latencies = {{"Row", "From commit to consumer, p99 in ms", "Escrow"}};
  for (const Workload& workload : comparison.workloads) {
    TableLine& line = (workload.rate > 0 ? latencies : rates).emplace_back();
    line = {"`" + workload.name + "`", workload.title};
    if (workload.rate > 0) {
      line.push_back(CellText(comparison.Find(workload, "escrow"), "delivery_p99_ms"));
      continue;
    }
    for (const Contender::Label& contender : comparison.contenders) {
      line.push_back(CellText(comparison.Find(workload, contender.name), "per_second"));
    }
  }
  std::string text = rates.size() > 1 ? Markdown(rates) : "";
  if (latencies.size() > 1) absl::StrAppend(&text, text.empty() ? "" : "\n", Markdown(latencies));
  return text;
}

std::string SoakTable(const SoakResult& soak) {
  const std::string part = soak.duration == kFullSoak ? "minute" : "tenth";
  std::vector<TableLine> lines = {
      {"By " + part}, {"Transactions per second"}, {"Resident memory, MB"}, {"Disk, MB"}};
  for (const SoakResult::Part& each : soak.parts) {
    lines[0].push_back(absl::StrCat(lines[0].size()));
    lines[1].push_back(Rounded(each.per_second));
    lines[2].push_back(Rounded(each.resident_mb));
    lines[3].push_back(Rounded(each.disk_mb));
  }
  return absl::StrCat(Markdown(lines), "\nMemory peaked at ", Rounded(soak.peak_resident_mb),
                      " MB.\n");
}

}  // namespace escrow::bench
