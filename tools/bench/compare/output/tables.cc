#include "tools/bench/compare/output/tables.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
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

std::string MultipleText(std::optional<double> multiple) {
  return multiple ? absl::StrFormat("%.*f", *multiple < 10 ? 2 : 1, *multiple) : "";
}

// Rows that share a workload share a line, on which all but its namesake are named.
std::string TimesRabbitMqText(const Comparison& comparison, const Workload& workload) {
  std::string text;
  for (const Row& row : comparison.rows) {
    const std::optional<double> multiple = comparison.TimesRabbitMq(row);
    if (row.workload.name != workload.name || !multiple) continue;
    absl::StrAppend(&text, text.empty() ? "" : "; ",
                    row.name == workload.name ? "" : "`" + row.name + "` ", MultipleText(multiple));
  }
  return text;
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
  const bool has_multiples = std::ranges::any_of(
      comparison.rows, [&](const Row& row) { return comparison.TimesRabbitMq(row).has_value(); });
  if (has_multiples) rates[0].emplace_back("Escrow / RabbitMQ");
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
    if (has_multiples) line.push_back(TimesRabbitMqText(comparison, workload));
  }
  std::string text = rates.size() > 1 ? Markdown(rates) : "";
  if (latencies.size() > 1) absl::StrAppend(&text, text.empty() ? "" : "\n", Markdown(latencies));
  return text;
}

std::string OrdersTable(const Comparison& comparison) {
  constexpr std::array<std::pair<const char*, const char*>, 5> kFigures = {{
      {"per_second", "Orders per second"},
      {"delivery_p50_ms", "COMMIT to consumer, p50 in ms"},
      {"delivery_p99_ms", "COMMIT to consumer, p99 in ms"},
      {"from_begin_p50_ms", "BEGIN to consumer, p50 in ms"},
      {"wal_bytes_per_order", "WAL, bytes per order"},
  }};
  std::vector<TableLine> lines = {{"Row", "Figure"}};
  for (const Contender::Label& contender : comparison.contenders)
    lines[0].push_back(contender.title);
  lines[0].emplace_back("Guard / better outbox");
  for (const Row& row : comparison.rows) {
    std::string heading = "`" + row.name + "`";
    for (const auto& [figure, title] : kFigures) {
      TableLine& line = lines.emplace_back();
      line = {std::exchange(heading, ""), title};
      for (const Contender::Label& contender : comparison.contenders) {
        line.push_back(CellText(comparison.Find(row.workload, contender.name), figure));
      }
      line.push_back(MultipleText(comparison.TimesBestOutbox(row, figure)));
    }
  }
  return Markdown(lines);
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
