// Word to systemd, for a unit with Type=notify. Without NOTIFY_SOCKET there is nobody to tell.
#pragma once

#include "absl/strings/string_view.h"

namespace escrow::host {

// `state` is such as "READY=1". Never blocks.
void NotifyServiceManager(absl::string_view state);

}  // namespace escrow::host
