// What was measured, and whether it meets the targets.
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

  Way way;
  // Each way's rate in its trial, if there was a choice.
  std::vector<std::pair<std::string, double>> trials;
  std::vector<Report> rounds;
};

struct Judgement {
  // In the target's unit, or per second if that is a ratio.
  std::optional<Spread> figure;
  // Of the medians.
  std::optional<double> times_rabbitmq;
  // Empty if something that it takes was not measured.
  std::optional<bool> met;
  // What misses the target whatever the figure.
  std::string flaw;
};

struct Comparison {
  // Null if it was not measured.
  const Cell* Find(const Workload& workload, const std::string& contender) const;
  std::optional<Spread> RateOf(const Workload& workload, const std::string& contender) const;
  Judgement Judge(const Row& row) const;

  std::vector<Row> rows;
  // Those of the rows, each once.
  std::vector<Workload> workloads;
  std::vector<Contender::Label> contenders;
  std::vector<std::string> versions;
  // By the names of workload and contender.
  std::map<std::pair<std::string, std::string>, Cell> cells;
};

struct Soaked {
  static constexpr std::size_t kParts = 10;
  // How far the last part may be from the second, in rate and upwards in memory.
  static constexpr double kTolerance = 0.15;
  static constexpr double kMostMegabytes = 500;

  struct Part {
    double per_second = 0;
    // At its end.
    double resident_mb = 0;
    double disk_mb = 0;
  };

  // Of the last part against the second: 0.1 is a tenth more.
  double RateChange() const { return parts.back().per_second / parts.at(1).per_second - 1; }
  double MemoryChange() const { return parts.back().resident_mb / parts.at(1).resident_mb - 1; }
  // Empty if the run was shortened.
  std::optional<bool> Met() const;

  std::chrono::milliseconds duration{};
  std::vector<Part> parts;
  std::uint64_t committed = 0;
  double peak_resident_mb = 0;
};

struct Results {
  CompareOptions options;
  std::string date;
  std::string machine;
  std::optional<Comparison> comparison;
  std::optional<Soaked> soak;
};

}  // namespace escrow::bench
