// Gives a broker a state that would take long to recover.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"

namespace escrow::bench {

struct LargeState {
  // Deliveries that are never acknowledged, and halves that are never decided.
  std::uint32_t leases = 0;
  std::uint32_t pending = 0;
};

absl::Status BuildUp(const std::string& address, LargeState state);
// Fails if the broker has lost a half or a group's leases.
absl::Status ExpectKept(const std::string& address, LargeState state);

}  // namespace escrow::bench
