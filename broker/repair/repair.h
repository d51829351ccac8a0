// The steps that change a data directory. The caller holds its lock.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "broker/repair/repair_plan.h"
#include "storage/data_directory.h"

namespace escrow::repair {

// Carries out the plan, and gives the directory that holds the bytes which it removed. Until it has
// succeeded no broker starts here, and a new repair can take over from wherever it stopped.
absl::StatusOr<std::string> Repair(storage::DataDirectory& directory, const LogAnalysis& found,
                                   const RepairPlan& plan, const std::string& by);

// Ends a whole copy of a log so that a broker starts on it paused, and voids the old receipts.
absl::Status EndCopy(const LogAnalysis& copy, const std::string& by, const std::string& reason);

}  // namespace escrow::repair
