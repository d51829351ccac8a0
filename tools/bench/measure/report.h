// A scenario's result, for people or as JSON.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "tools/bench/measure/histogram.h"

namespace escrow::bench {

struct Report {
  struct Figure {
    // The JSON key.
    std::string name;
    std::variant<std::uint64_t, double, bool> value;
  };

  // `committed`, `seconds` and `per_second`.
  void AddRate(std::uint64_t committed, std::chrono::duration<double> elapsed);
  void AddLatencies(const Histogram& latencies, const std::string& prefix = "");
  // A flag counts as 0 or 1. Empty if there is no such figure.
  std::optional<double> Find(std::string_view name) const;

  std::string ToTable() const;
  // One object on one line.
  std::string ToJson() const;

  // Empty if the run never began.
  std::vector<Figure> figures;
  absl::Status status;
  // What a reader of the figures has to know, if anything.
  std::string warning;
};

}  // namespace escrow::bench
