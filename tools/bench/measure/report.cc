#include "tools/bench/measure/report.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace escrow::bench {
namespace {

// The same in a table and in JSON.
std::string ValueText(const Report::Figure& figure) {
  if (const auto* count = std::get_if<std::uint64_t>(&figure.value)) return absl::StrCat(*count);
  if (const auto* flag = std::get_if<bool>(&figure.value)) return *flag ? "true" : "false";
  return absl::StrFormat("%.3f", std::get<double>(figure.value));
}

}  // namespace

void Report::AddRate(std::uint64_t committed, std::chrono::duration<double> elapsed) {
  figures.insert(figures.end(), {{"committed", committed},
                                 {"seconds", elapsed.count()},
                                 {"per_second", static_cast<double>(committed) / elapsed.count()}});
}

void Report::AddLatencies(const Histogram& latencies, const std::string& prefix) {
  const auto add = [&](const char* name, double fraction) {
    const std::chrono::duration<double, std::milli> latency = latencies.Percentile(fraction);
    figures.push_back({prefix + name, latency.count()});
  };
  add("p50_ms", 0.5);
  add("p90_ms", 0.9);
  add("p99_ms", 0.99);
  add("p999_ms", 0.999);
  add("max_ms", 1);
}

std::optional<double> Report::Find(std::string_view name) const {
  const auto figure = std::ranges::find(figures, name, &Figure::name);
  if (figure == figures.end()) return std::nullopt;
  return std::visit([](auto value) { return static_cast<double>(value); }, figure->value);
}

std::string Report::ToTable() const {
  std::size_t width = 0;
  for (const Figure& figure : figures) width = std::max(width, figure.name.size());
  std::string table;
  for (const Figure& figure : figures) {
    absl::StrAppendFormat(&table, "%-*s%14s\n", static_cast<int>(width), figure.name,
                          ValueText(figure));
  }
  return table;
}

std::string Report::ToJson() const {
  const auto member = [](std::string* json, const Figure& figure) {
    absl::StrAppend(json, "\"", figure.name, "\": ", ValueText(figure));
  };
  return absl::StrCat("{", absl::StrJoin(figures, ", ", member), "}\n");
}

}  // namespace escrow::bench
