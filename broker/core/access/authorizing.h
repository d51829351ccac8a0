// The one place that says which command takes which right, whatever protocol it came by.
#pragma once

#include "broker/core/context.h"

namespace escrow::core {

// Comes before the command has any effect. One that this does not know is denied. It may take out
// of the command what the caller is not to learn about.
Refusal Authorize(Context& context, const Principal& principal, v1::Command& command);

// For GetCluster, TransferLeadership and RemoveNode, which a node answers even without a core.
Refusal AuthorizeAtNode(const Principal& principal, const v1::Command& command);

}  // namespace escrow::core
