// The steps that change a data directory. The caller holds its lock.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "storage/data_directory.h"
#include "tools/escrowctl/offline/repair_plan.h"

namespace escrow::ctl {

// Carries out the plan, and gives the directory that holds the bytes which it removed. Until it has
// succeeded no broker starts here, and a new repair can take over from wherever it stopped.
absl::StatusOr<std::string> Repair(storage::DataDirectory& directory, const Examination& found,
                                   const RepairPlan& plan, const std::string& by);

// Ends a whole copy of a log so that a broker starts on it paused, and voids the old receipts.
absl::Status EndCopy(const Examination& copy, const std::string& by, const std::string& reason);

}  // namespace escrow::ctl
