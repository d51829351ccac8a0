// What operators see of owners.
#pragma once

#include "broker/core/state/state.h"
#include "broker/core/timers/timers.h"
#include "escrow/v1/admin.pb.h"

namespace escrow::core {

// These add to a description that has its names.
void DescribeOwners(const State& state, const Timers& timers, Moment now, v1::GroupInfo& info);
void DescribeOwner(const State& state, const Timers& timers, Moment now, v1::TopicInfo& info);

}  // namespace escrow::core
