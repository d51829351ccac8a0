#pragma once

#include "tools/escrowctl/cli/command.h"

namespace escrow::ctl {

// Adds the verbs `init` and `recover` to the noun `cluster`.
void AddFoundingVerbs(Command& noun);

}  // namespace escrow::ctl
