// Many commands in one round trip, and so in few of the broker's syncs.
#pragma once

#include <vector>

#include "tools/escrowctl/client/client.h"

namespace escrow::ctl {

// Gives a reply for each command, in their order. A refusal is a reply; those that say "retry
// later" are repeated a few times first. After a failure, any of the commands may have taken
// effect.
absl::StatusOr<std::vector<v1::Reply>> CallAll(Client& client, std::vector<v1::Command> commands);

}  // namespace escrow::ctl
