// Judges times to live, by what the broker's wall clock can have shown:
//   - No group gets a message that had expired when it asked, unless an operator has redriven it.
//   - A group counts a message as expired only if it may have, and only once.
// Groups requires that what a group has missed is counted, and the simulation that no lag stays.
#pragma once

#include <cstdint>

#include "tests/sim/model/ledger.h"

namespace escrow::sim {

// Whether its time of expiry may have come at any moment so far.
bool MayHaveExpired(const World& world, std::int64_t expires_at_ms);

void RequireUnexpired(World& world, const Execution& pull, const v1::Message& delivered);

// `moves`: how often an operator may have brought the topic's messages back to the group.
void RequireRightlyExpired(World& world, const Ledger& ledger, const v1::GroupInfo& info,
                           std::size_t moves);

}  // namespace escrow::sim
