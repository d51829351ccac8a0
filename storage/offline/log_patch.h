// Changing a log that no broker has open. Every step is durable when it returns, and can be
// repeated.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "storage/offline/log_walk.h"

namespace escrow::storage {

// Copies the bytes that Patch() or CutLog() would overwrite into `directory`. Each copy is named
// after its segment and its offset there.
absl::Status BackUpDamage(FileSystem& files, const Damage& damage, const std::string& directory);
absl::Status BackUpTail(FileSystem& files, const WalkResult& log, LogPosition from,
                        const std::string& directory);

// Makes the damaged place valid. The surviving items stay where they are, and fillers take the room
// of the others, so that no position changes.
absl::Status Patch(FileSystem& files, const Damage& damage, std::int64_t now_ms);

// Makes `end` the end of the log.
absl::Status CutLog(FileSystem& files, const WalkResult& log, const Boundary& end);

}  // namespace escrow::storage
