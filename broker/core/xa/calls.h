// The rules for XA: a prepared branch is decided by its transaction manager, however long that
// takes.
#pragma once

#include "broker/core/sending.h"

namespace escrow::core {

Refusal CallXa(Context& context, Sending& sending, const v1::XaRequest& request, Call& call);
Refusal WorkInBranch(Context& context, Sending& sending, v1::XaWorkRequest& request, Call& call);

}  // namespace escrow::core
