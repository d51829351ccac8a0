// A node of a cluster, wired to etcd and to the other nodes.
#pragma once

#include "broker/host/access.h"
#include "broker/host/flags.h"
#include "broker/host/role.h"

namespace escrow::host {

// The others dial `listening_at`, unless the settings advertise another address. The settings and
// `access` outlive the node.
absl::StatusOr<std::unique_ptr<Role>> OpenNode(const runtime::Surroundings& surroundings,
                                               const Settings& settings, const Access& access,
                                               const std::string& listening_at);

}  // namespace escrow::host
