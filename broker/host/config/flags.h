// The broker's settings, from its command line, its environment and its configuration file.
#pragma once

#include <variant>

#include "broker/host/config/settings.h"

namespace escrow::host {

// Gives the settings, or the exit code once help, the version or a mistake has been printed.
std::variant<Settings, int> ParseFlags(int argc, char** argv);

}  // namespace escrow::host
