// What the broker's own log says about the records that it writes.
#pragma once

#include "broker/core/base/refusal.h"
#include "broker/core/state/state.h"

namespace escrow::runtime {

// Mentions what an operator would want to hear of, and never a message's content.
void LogRecord(const v1::records::Record& record, const core::State& state);
void LogStart(const core::State& state);
void LogFullness(bool full, const core::Refusal& refusal);

}  // namespace escrow::runtime
