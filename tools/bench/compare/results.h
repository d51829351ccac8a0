// What was measured.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/bench/compare/contender.h"

namespace escrow::bench {

struct Spread {
  double median = 0;
  double least = 0;
  double most = 0;
};

// One contender on one workload.
struct Cell {
  // Empty unless every round has the figure.
  std::optional<Spread> SpreadOf(const std::string& figure) const;
  // What the reader of its figures has to know about any one round. Usually empty.
  std::string Caveat() const;

  Variant variant;
  // Each variant's rate in its trial, if there was a choice.
  std::vector<std::pair<std::string, double>> trials;
  std::vector<Report> rounds;
};

struct Comparison {
  // Null if it was not measured.
  const Cell* Find(const Workload& workload, const std::string& contender) const;
  std::optional<Spread> RateOf(const Workload& workload, const std::string& contender) const;
  // The median rate of the row's contender, divided by RabbitMQ's.
  std::optional<double> TimesRabbitMq(const Row& row) const;
  // The median of a figure of the row's contender, divided by the best among the outboxes:
  // the highest `per_second`, or the lowest of any other figure.
  std::optional<double> TimesBestOutbox(const Row& row, const std::string& figure) const;

  std::vector<Row> rows;
  // Those of the rows, each once.
  std::vector<Workload> workloads;
  std::vector<Contender::Label> contenders;
  std::vector<std::string> versions;
  // By the names of workload and contender.
  std::map<std::pair<std::string, std::string>, Cell> cells;
};

struct SoakResult {
  static constexpr std::size_t kParts = 10;

  struct Part {
    double per_second = 0;
    // At its end.
    double resident_mb = 0;
    double disk_mb = 0;
  };

  std::chrono::milliseconds duration{};
  std::vector<Part> parts;
  std::uint64_t committed = 0;
  double peak_resident_mb = 0;
};

struct Results {
  CompareOptions options;
  std::string date;
  std::string machine;
  // Those of the general table, of the classic one, and of the orders.
  std::optional<Comparison> comparison;
  std::optional<Comparison> classic;
  std::optional<Comparison> orders;
  std::optional<SoakResult> soak;
};

}  // namespace escrow::bench
