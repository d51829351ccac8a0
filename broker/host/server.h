// One run of the broker: recovery, serving, and the drain.
#pragma once

#include "absl/status/statusor.h"
#include "broker/host/config/settings.h"
#include "broker/host/monitor/monitor.h"
#include "broker/host/net/listener.h"
#include "broker/host/security/access.h"
#include "broker/runtime/runtime.h"

namespace escrow::host {

enum class ExitReason : std::uint8_t {
  kStopped,
  // Clear the index's store and serve again.
  kIndexDamaged,
};

// Serves until SIGTERM or SIGINT, and calls `on_ready` once it does. A failure to write the log
// ends the process on the spot, since only recovery can tell what reached the disk.
absl::StatusOr<ExitReason> Serve(Listener& listener, storage::KeyValueStore& index_store,
                                 const Settings& settings, Access& access, Monitor& monitor,
                                 absl::FunctionRef<void()> on_ready);

}  // namespace escrow::host
