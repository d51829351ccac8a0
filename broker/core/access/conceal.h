// Takes out of a reply what its session may not see.
#pragma once

#include "broker/core/access/rights.h"
#include "broker/core/ports.h"
#include "broker/core/state/state.h"

namespace escrow::core {

// The lists whose page tokens are names skip rows themselves, so that no token gives one away.
void Conceal(const State& state, History& history, const Principal& principal, v1::Reply& reply,
             Refusal& refusal);

// Takes out the name of the group that holds the log's space.
void ConcealHolder(const Rights& rights, v1::GetStatusResponse& status);

}  // namespace escrow::core
