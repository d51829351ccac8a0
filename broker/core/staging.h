// The rules for transactions that are built in parts, of sends and acks: no subset can commit.
#pragma once

#include "broker/core/sending.h"

namespace escrow::core {

Refusal Stage(Context& context, Sending& sending, v1::StageRequest& request, Call& call);

// Rolls back some of the open transactions whose time is up.
void AbortOverdue(Context& context);
Deadline NextAbort(const Context& context);

}  // namespace escrow::core
