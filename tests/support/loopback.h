#pragma once

#include "tools/launcher/loopback.h"

namespace escrow::testing {

using launcher::ConnectToLoopback;
using launcher::Descriptor;
using launcher::OrThrow;
using launcher::PortNumberOf;
using launcher::ReservedPort;

}  // namespace escrow::testing
