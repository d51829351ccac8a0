// How records change the durable state.
#pragma once

#include "broker/core/state/state.h"
#include "broker/core/timers/timers.h"

namespace escrow::core {

// All that records build up. Its parts point to each other, so it changes hands by pointer.
struct StateMachine {
  State state;
  Timers timers;
};

// The only way that durable state changes, live and in recovery alike. It cannot fail: whoever
// wrote the record has refused all that had to be. It never reads the timers to decide on the
// state.
void Apply(const records::Record& record, Moment now, State& state, Timers& timers);

// Loads an empty state from the head of a checkpoint. Apply() the records after it.
void Restore(const records::Record& head, Moment now, State& state, Timers& timers);

}  // namespace escrow::core
