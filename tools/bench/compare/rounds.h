// The order of the measurements, and the check of their counts.
#pragma once

#include <memory>
#include <ostream>
#include <span>

#include "absl/status/statusor.h"
#include "tools/bench/compare/contender.h"
#include "tools/bench/compare/results.h"

namespace escrow::bench {

// Whether any of the chosen contenders takes any of the table's chosen rows.
bool HasTurns(const CompareOptions& options, Table table,
              std::span<const std::unique_ptr<Contender>> contenders);

// Starts the contenders that have something to do. Each round then takes the workloads in turn,
// and each workload the contenders, so that a machine's slow minute falls on all of them.
// Stops at the first failure or wrong count.
absl::StatusOr<Comparison> RunRounds(const CompareOptions& options, Table table,
                                     std::span<const std::unique_ptr<Contender>> contenders,
                                     std::ostream& progress);

}  // namespace escrow::bench
