// Making a damaged log open, so that its peers can mend it. No batch is changed or removed.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "common/extent.h"
#include "storage/file_system.h"
#include "storage/log/log_options.h"

namespace escrow::storage {

// Writes damaged segment headers anew, and lengthens each file that ends before the next begins.
// Gives the bases of those segments. If the log's id or the batches of its last segment are beyond
// recognition, that is DataLoss, unless the options allow the tail to be cut off.
absl::StatusOr<std::vector<LogPosition>> SalvageSegments(FileSystem& files,
                                                         const LogOptions& options,
                                                         std::int64_t now_ms);

}  // namespace escrow::storage
