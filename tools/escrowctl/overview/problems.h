// What will not mend itself, and what to do about it.
#pragma once

#include "tools/escrowctl/overview/overview.h"

namespace escrow::ctl {

// Objects with a `code`, a `group` or null, a `message` and a `remedy`. Those of the whole broker
// come first.
Json FindProblems(const Overview& overview);

}  // namespace escrow::ctl
