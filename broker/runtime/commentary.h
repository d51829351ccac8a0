// What the broker's own log says about the records that it writes.
#pragma once

#include "broker/core/refusal.h"
#include "broker/core/state/state.h"

namespace escrow::runtime {

// Mentions what an operator would want to hear of, and never a message's content.
void Comment(const v1::records::Record& record, const core::State& state);
void CommentOnStart(const core::State& state);
void CommentOnFullness(bool full, const core::Refusal& refusal);

}  // namespace escrow::runtime
