#include "tools/bench/compare/tables.h"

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

std::string SpreadText(const std::optional<Spread>& spread, const char* unit = "") {
  if (!spread) return "";
  std::string median = Rounded(spread->median) + unit;
  if (spread->least == spread->most) return median;
  return absl::StrCat(median, " (", Rounded(spread->least), " to ", Rounded(spread->most), ")");
}

const char* UnitOf(Target::Kind kind) {
  if (kind == Target::Kind::kMibPerSecond) return " MiB/s";
  return kind == Target::Kind::kDeliveryP99Ms ? " ms" : "/s";
}

std::string VerdictText(const Judgement& judgement) {
  if (!judgement.met) return "";
  if (*judgement.met) return "met";
  return judgement.flaw.empty() ? "missed" : "missed: " + judgement.flaw;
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

std::string TargetText(const Row& row) {
  const auto [kind, value] = row.target;
  if (kind == Target::Kind::kDeliveryP99Ms) return absl::StrCat("p99 under ", value, UnitOf(kind));
  if (kind != Target::Kind::kTimesRabbitMq) return Rounded(value) + UnitOf(kind);
  return absl::StrCat(value, " x", row.workload.consume ? ", no growing lag" : "");
}

std::string TargetsTable(const Comparison& comparison) {
  std::vector<TableLine> lines = {
      {"Row", "Load", "Escrow", "Against RabbitMQ", "Target", "Result"}};
  for (const Row& row : comparison.rows) {
    const Judgement judgement = comparison.Judge(row);
    if (!judgement.figure) continue;
    lines.push_back({"`" + row.name + "`", row.title,
                     SpreadText(judgement.figure, UnitOf(row.target.kind)),
                     judgement.times_rabbitmq ? Rounded(*judgement.times_rabbitmq) + " x" : "",
                     TargetText(row), VerdictText(judgement)});
  }
  return lines.size() > 1 ? Markdown(lines) : "";
}

std::string RatesTable(const Comparison& comparison) {
  std::vector<TableLine> lines = {{"Transactions per second"}};
  for (const Contender::Label& contender : comparison.contenders)
    lines[0].push_back(contender.title);
  for (const Workload& workload : comparison.workloads) {
    if (workload.rate > 0) continue;
    TableLine& line = lines.emplace_back(1, workload.title);
    for (const Contender::Label& contender : comparison.contenders) {
      line.push_back(SpreadText(comparison.RateOf(workload, contender.name)));
    }
  }
  return lines.size() > 1 ? Markdown(lines) : "";
}

std::string SoakTable(const Soaked& soak) {
  const std::string part = soak.duration == kFullSoak ? "minute" : "tenth";
  std::vector<TableLine> lines = {
      {"By " + part}, {"Transactions per second"}, {"Resident memory, MB"}, {"Disk, MB"}};
  for (const Soaked::Part& each : soak.parts) {
    lines[0].push_back(absl::StrCat(lines[0].size()));
    lines[1].push_back(Rounded(each.per_second));
    lines[2].push_back(Rounded(each.resident_mb));
    lines[3].push_back(Rounded(each.disk_mb));
  }
  const std::optional<bool> met = soak.Met();
  const char* verdict = met.value_or(false) ? "met" : "missed";
  return absl::StrFormat(
      "%s\nFrom the second %s to the last, the rate changed by %+.0f%% and memory by %+.0f%%; "
      "memory "
      "peaked at %s MB.\nThe target, over %s, is a rate within %.0f%%, and memory that grows by no "
      "more and stays under %.0f MB: %s.\n",
      Markdown(lines), part, 100 * soak.RateChange(), 100 * soak.MemoryChange(),
      Rounded(soak.peak_resident_mb), FormatDuration(kFullSoak), 100 * Soaked::kTolerance,
      Soaked::kMostMegabytes, met ? verdict : "this run is too short to tell");
}

}  // namespace escrow::bench
