// What becomes of work that is not prepared when its owner goes silent.
#pragma once

#include "broker/core/context.h"

namespace escrow::core {

// Of any schedule: an ordered container of pairs that begin with a deadline.
Deadline FirstDue(const auto& queue) { return queue.empty() ? kNever : queue.begin()->first; }

// Rolls back some of the open transactions whose time is up, and drops old rollback-only branches.
void AbortOverdue(Context& context);
Deadline NextAbort(const Context& context);

// The producer's stream has ended: rolls back what it has open, and has its guarded halves checked.
void AbandonWork(Context& context, ProducerId producer);

// The log has lost its end, and with it perhaps some of the work of the branches that are not
// prepared. A session that lives on would commit the rest as if it were all, so they are rolled
// back.
void AbandonRewoundBranches(Context& context);

}  // namespace escrow::core
