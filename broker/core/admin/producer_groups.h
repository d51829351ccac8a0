// Producer groups as operators see and configure them.
#pragma once

#include "broker/core/checking.h"

namespace escrow::core {

Refusal ListProducerGroups(Context& context, const Checking& checking,
                           const v1::ListProducerGroupsRequest& request, Call& call);
Refusal ConfigureProducerGroup(Context& context, const Checking& checking,
                               const v1::ConfigureProducerGroupRequest& request, Call& call);

}  // namespace escrow::core
