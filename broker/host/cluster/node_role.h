// A node of a cluster, wired to etcd and to the other nodes.
#pragma once

#include "broker/host/config/settings.h"
#include "broker/host/role.h"
#include "broker/host/security/access.h"

namespace escrow::host {

// The others dial `listening_at`, unless the settings advertise another address. The settings and
// `access` outlive the node.
absl::StatusOr<std::unique_ptr<Role>> OpenNode(const runtime::Environment& environment,
                                               const Settings& settings, const Access& access,
                                               const std::string& listening_at);

}  // namespace escrow::host
