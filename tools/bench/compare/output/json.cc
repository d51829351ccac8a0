#include "tools/bench/compare/output/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace escrow::bench {
namespace {

using Json = nlohmann::ordered_json;

Json SpreadJson(const std::optional<Spread>& spread) {
  if (!spread) return nullptr;
  return {{"median", spread->median}, {"min", spread->least}, {"max", spread->most}};
}

Json CellJson(const Cell& cell) {
  Json json = {{"per_second", SpreadJson(cell.SpreadOf("per_second"))}};
  if (!cell.variant.text.empty()) json["way"] = cell.variant.text;
  for (const auto& [variant, rate] : cell.trials) json["trials"][variant] = rate;
  for (const Report& round : cell.rounds) json["rounds"].push_back(Json::parse(round.ToJson()));
  return json;
}

Json RowJson(const Comparison& comparison, const Row& row) {
  const auto or_null = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  Json json = Json::object();
  if (row.table == Table::kOrders) {
    for (const char* figure :
         {"per_second", "delivery_p50_ms", "delivery_p99_ms", "wal_bytes_per_order"}) {
      json["times_best_outbox"][figure] = or_null(comparison.TimesBestOutbox(row, figure));
    }
  } else {
    json["times_rabbitmq"] = or_null(comparison.TimesRabbitMq(row));
  }
  json["contenders"] = Json::object();
  for (const Contender::Label& contender : comparison.contenders) {
    if (const Cell* cell = comparison.Find(row.workload, contender.name)) {
      json["contenders"][contender.name] = CellJson(*cell);
    }
  }
  return json;
}

void AddComparison(const Comparison& comparison, Json& json) {
  Json& versions = json.emplace("versions", Json::array()).first.value();
  for (const std::string& version : comparison.versions) {
    if (std::count(versions.begin(), versions.end(), version) == 0) versions.push_back(version);
  }
  for (const Row& row : comparison.rows) json["rows"][row.name] = RowJson(comparison, row);
}

Json SoakJson(const SoakResult& soak) {
  Json json = {{"seconds", std::chrono::duration<double>(soak.duration).count()},
               {"committed", soak.committed},
               {"peak_resident_mb", soak.peak_resident_mb}};
  for (const SoakResult::Part& part : soak.parts) {
    json["parts"].push_back({{"per_second", part.per_second},
                             {"resident_mb", part.resident_mb},
                             {"disk_mb", part.disk_mb}});
  }
  return json;
}

}  // namespace

std::string ToJson(const Results& results) {
  Json json = {{"date", results.date}, {"machine", results.machine}};
  if (results.comparison) AddComparison(*results.comparison, json);
  if (results.orders) AddComparison(*results.orders, json);
  if (results.classic) AddComparison(*results.classic, json);
  if (results.soak) json["soak"] = SoakJson(*results.soak);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace escrow::bench
