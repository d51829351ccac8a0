// Each starts the stage's broker, notes its figures, and fails if its counts do not add up.
// docs/performance.md describes them.
#pragma once

#include "absl/status/status.h"
#include "tools/bench/scale/stage.h"

namespace escrow::bench {

// undecided.cc
absl::Status Pending(Stage& stage);
absl::Status Parked(Stage& stage);
absl::Status Delayed(Stage& stage);

// volume.cc
absl::Status Topics(Stage& stage);
absl::Status Backlog(Stage& stage);
absl::Status Soak(Stage& stage);

// memory.cc
absl::Status Idle(Stage& stage);
absl::Status FastProducer(Stage& stage);
absl::Status StuckConsumer(Stage& stage);
absl::Status Connections(Stage& stage);
absl::Status LargeFrames(Stage& stage);

}  // namespace escrow::bench
