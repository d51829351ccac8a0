// Access keys: the flags that present one, and the noun that makes one.
#pragma once

#include "escrow/connection_options.h"
#include "tools/escrowctl/command.h"

namespace escrow::ctl {

void AddAccess(Command& program, ConnectionOptions& credentials);

}  // namespace escrow::ctl
