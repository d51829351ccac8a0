// A scenario's result, for people or as JSON.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "tools/bench/histogram.h"

namespace escrow::bench {

struct Report {
  struct Figure {
    // The JSON key.
    std::string name;
    std::variant<std::uint64_t, double, bool> value;
  };

  void AddLatencies(const Histogram& latencies);

  std::string ToTable() const;
  // One object on one line.
  std::string ToJson() const;

  // Empty if the run never began.
  std::vector<Figure> figures;
  absl::Status status;
};

}  // namespace escrow::bench
