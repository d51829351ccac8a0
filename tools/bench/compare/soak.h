// One unbroken load on a broker whose log is bounded, watched from outside.
#pragma once

#include <ostream>

#include "absl/status/statusor.h"
#include "tools/bench/compare/results.h"

namespace escrow::bench {

absl::StatusOr<SoakResult> RunSoak(const CompareOptions& options, std::ostream& progress);

}  // namespace escrow::bench
