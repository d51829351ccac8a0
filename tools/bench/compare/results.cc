#include "tools/bench/compare/results.h"

#include <algorithm>
#include <cmath>

namespace escrow::bench {
namespace {

const char* FigureOf(Target::Kind kind) {
  if (kind == Target::Kind::kMibPerSecond) return "mib_per_second";
  return kind == Target::Kind::kDeliveryP99Ms ? "delivery_p99_ms" : "per_second";
}

// One bad round is enough.
std::string FlawOf(const Cell& cell) {
  const std::optional<Spread> growing = cell.SpreadOf("lag_growing");
  if (growing && growing->most > 0) return "the lag grew";
  const std::optional<Spread> kept = cell.SpreadOf("rate_kept");
  return kept && kept->least == 0 ? "the rate was not kept" : "";
}

}  // namespace

std::optional<Spread> Cell::SpreadOf(const std::string& figure) const {
  std::vector<double> values;
  for (const Report& round : rounds) {
    const std::optional<double> value = round.Find(figure);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  const double median = (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
  return Spread{median, values.front(), values.back()};
}

const Cell* Comparison::Find(const Workload& workload, const std::string& contender) const {
  const auto found = cells.find({workload.name, contender});
  return found == cells.end() ? nullptr : &found->second;
}

std::optional<Spread> Comparison::RateOf(const Workload& workload,
                                         const std::string& contender) const {
  const Cell* cell = Find(workload, contender);
  return cell == nullptr ? std::nullopt : cell->SpreadOf("per_second");
}

Judgement Comparison::Judge(const Row& row) const {
  const Cell* cell = Find(row.workload, row.contender);
  if (cell == nullptr) return {};
  Judgement judgement{.figure = cell->SpreadOf(FigureOf(row.target.kind)), .flaw = FlawOf(*cell)};
  if (!judgement.figure) return {};
  if (const std::optional<Spread> rabbitmq = RateOf(row.workload, "rabbitmq")) {
    judgement.times_rabbitmq = RateOf(row.workload, row.contender)->median / rabbitmq->median;
  }
  if (!judgement.flaw.empty()) {
    judgement.met = false;
  } else if (row.target.kind == Target::Kind::kDeliveryP99Ms) {
    judgement.met = judgement.figure->median < row.target.value;
  } else if (row.target.kind != Target::Kind::kTimesRabbitMq) {
    judgement.met = judgement.figure->median >= row.target.value;
  } else if (judgement.times_rabbitmq) {
    judgement.met = *judgement.times_rabbitmq >= row.target.value;
  }
  return judgement;
}

std::optional<bool> Soaked::Met() const {
  if (duration < kFullSoak) return std::nullopt;
  return std::abs(RateChange()) <= kTolerance && MemoryChange() <= kTolerance &&
         peak_resident_mb < kMostMegabytes;
}

}  // namespace escrow::bench
