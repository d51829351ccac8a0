// Something that takes transactions: a server with its load, or a bare limit.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/bench/compare/plan.h"
#include "tools/bench/measure/report.h"

namespace escrow::bench {

// One of the ways in which a contender can carry a workload.
struct Variant {
  // Its meaning is the contender's own.
  std::uint32_t setting = 0;
  std::string text;
};

// Its servers last as long as it does.
class Contender {
 public:
  struct Label {
    std::string name;
    std::string title;
    // Completes a sentence that begins with the title.
    std::string method;
    bool is_limit = false;
  };

  Contender() = default;
  Contender(const Contender&) = delete;
  Contender& operator=(const Contender&) = delete;
  virtual ~Contender() = default;

  virtual Label label() const = 0;
  virtual bool Takes(const Workload& workload) const = 0;

  // This and `Measure` may throw what the launcher does.
  // Gives its name and version, or "" if it has none of its own.
  virtual absl::StatusOr<std::string> Start() = 0;
  // Of these, the one whose trial has the highest `Merit` is used.
  virtual std::vector<Variant> VariantsFor(const Workload& /*workload*/) const {
    return {Variant()};
  }
  virtual double Merit(const Report& trial) const { return *trial.Find("per_second"); }
  // The figures include `committed` and `per_second`. A server's include `stored`, which is its own
  // count of the same transactions, or a consumer's count as `delivered`, or both.
  virtual absl::StatusOr<Report> Measure(const Workload& workload, const Variant& variant,
                                         std::chrono::milliseconds duration) = 0;
};

}  // namespace escrow::bench
