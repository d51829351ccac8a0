// The one place that names the protocols which the broker serves.
#pragma once

#include <memory>
#include <vector>

#include "broker/api/front_door.h"
#include "broker/api/session_table.h"
#include "broker/host/config/settings.h"
#include "broker/host/loop/event_loop.h"
#include "broker/host/monitor/monitor.h"
#include "broker/host/security/access.h"

namespace escrow::host {

using FrontDoors = std::vector<std::unique_ptr<api::FrontDoor>>;

// All but `settings` outlive them.
FrontDoors MakeFrontDoors(const Settings& settings, api::SessionTable& sessions, EventLoop& loop,
                          const Access& access, Monitor& monitor);

}  // namespace escrow::host
