// A rolling upgrade, as the manual's page on clusters describes it.
#pragma once

#include <optional>

#include "tests/broker/cluster/faults/testbed.h"
#include "tests/broker/cluster/faults/workload.h"

namespace escrow::testing {

// Upgrades the followers one at a time, and then the leader. With `kill_leader_after`, the leader
// is killed once so many nodes are upgraded, and comes back with the program that it had.
void UpgradeUnderLoad(Testbed& testbed, Workload& load,
                      std::optional<std::size_t> kill_leader_after);

}  // namespace escrow::testing
