#pragma once

#include "tools/launcher/temp_dir.h"

namespace escrow::testing {

using launcher::ReadFile;
using launcher::TempDir;
using launcher::WriteFile;

}  // namespace escrow::testing
