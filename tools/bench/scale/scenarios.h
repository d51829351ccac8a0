// Each starts the fixture's broker, notes its figures, and fails if its counts do not add up.
// docs/performance.md describes them.
#pragma once

#include "absl/status/status.h"
#include "tools/bench/scale/fixture.h"

namespace escrow::bench {

// undecided.cc
absl::Status Pending(Fixture& fixture);
absl::Status Parked(Fixture& fixture);
absl::Status Delayed(Fixture& fixture);

// volume.cc
absl::Status Topics(Fixture& fixture);
absl::Status Backlog(Fixture& fixture);
absl::Status CatchUp(Fixture& fixture);
absl::Status Soak(Fixture& fixture);

// memory.cc
absl::Status Idle(Fixture& fixture);
absl::Status FastProducer(Fixture& fixture);
absl::Status StuckConsumer(Fixture& fixture);
absl::Status Connections(Fixture& fixture);
absl::Status LargeFrames(Fixture& fixture);

}  // namespace escrow::bench
