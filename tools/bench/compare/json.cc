#include "tools/bench/compare/json.h"

#include <nlohmann/json.hpp>

#include "tools/bench/compare/tables.h"

namespace escrow::bench {
namespace {

using Json = nlohmann::ordered_json;

template <typename Value>
Json OrNull(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json SpreadJson(const std::optional<Spread>& spread) {
  if (!spread) return nullptr;
  return {{"median", spread->median}, {"min", spread->least}, {"max", spread->most}};
}

Json CellJson(const Cell& cell) {
  Json json = {{"per_second", SpreadJson(cell.SpreadOf("per_second"))}};
  if (!cell.way.text.empty()) json["way"] = cell.way.text;
  for (const auto& [way, rate] : cell.trials) json["trials"][way] = rate;
  for (const Report& round : cell.rounds) json["rounds"].push_back(Json::parse(round.ToJson()));
  return json;
}

Json RowJson(const Comparison& comparison, const Row& row) {
  const Judgement judgement = comparison.Judge(row);
  Json json = {{"figure", SpreadJson(judgement.figure)},
               {"times_rabbitmq", OrNull(judgement.times_rabbitmq)},
               {"target", TargetText(row)},
               {"met", OrNull(judgement.met)},
               {"contenders", Json::object()}};
  for (const Contender::Label& contender : comparison.contenders) {
    if (const Cell* cell = comparison.Find(row.workload, contender.name)) {
      json["contenders"][contender.name] = CellJson(*cell);
    }
  }
  return json;
}

Json SoakJson(const Soaked& soak) {
  Json json = {{"seconds", std::chrono::duration<double>(soak.duration).count()},
               {"committed", soak.committed},
               {"peak_resident_mb", soak.peak_resident_mb},
               {"met", OrNull(soak.Met())}};
  for (const Soaked::Part& part : soak.parts) {
    json["parts"].push_back({{"per_second", part.per_second},
                             {"resident_mb", part.resident_mb},
                             {"disk_mb", part.disk_mb}});
  }
  return json;
}

}  // namespace

std::string ToJson(const Results& results) {
  Json json = {{"date", results.date}, {"machine", results.machine}};
  if (const std::optional<Comparison>& comparison = results.comparison) {
    json["versions"] = comparison->versions;
    for (const Row& row : comparison->rows) json["rows"][row.name] = RowJson(*comparison, row);
  }
  if (results.soak) json["soak"] = SoakJson(*results.soak);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace escrow::bench
