#include "tools/bench/compare/results.h"

#include <algorithm>

namespace escrow::bench {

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

std::string Cell::Caveat() const {
  const std::optional<Spread> growing = SpreadOf("lag_growing");
  if (growing && growing->most > 0) return "the lag grew";
  const std::optional<Spread> kept = SpreadOf("rate_kept");
  return kept && kept->least == 0 ? "the rate was not kept" : "";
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

std::optional<double> Comparison::TimesRabbitMq(const Row& row) const {
  const std::optional<Spread> own = RateOf(row.workload, row.contender);
  const std::optional<Spread> rabbitmq = RateOf(row.workload, "rabbitmq");
  if (!own || !rabbitmq) return std::nullopt;
  return own->median / rabbitmq->median;
}

std::optional<double> Comparison::TimesBestOutbox(const Row& row, const std::string& figure) const {
  std::optional<double> own;
  std::vector<double> others;
  for (const Contender::Label& contender : contenders) {
    const Cell* cell = Find(row.workload, contender.name);
    const std::optional<Spread> spread = cell == nullptr ? std::nullopt : cell->SpreadOf(figure);
    if (!spread) continue;
    if (contender.name == row.contender) {
      own = spread->median;
    } else if (contender.name.starts_with("outbox")) {
      others.push_back(spread->median);
    }
  }
  if (!own || others.empty()) return std::nullopt;
  const double best = figure == "per_second" ? std::ranges::max(others) : std::ranges::min(others);
  if (best <= 0) return std::nullopt;
  return *own / best;
}

}  // namespace escrow::bench
