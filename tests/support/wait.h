// For ASSERT_TRUE(WaitUntil(...)).
#pragma once

#include "tools/launcher/wait.h"

namespace escrow::testing {

using launcher::kPatience;
using launcher::WaitUntil;

}  // namespace escrow::testing
