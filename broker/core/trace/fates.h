// What one consumer group has done with a released message.
//
// The state says whether the group is still owed it. If not, the index has the record that ended
// that, under the id that the subscription had then. That record may lead on: to a dead letter,
// from there to a redrive, and so forth. Where retention has taken a record, the fate is UNKNOWN.
#pragma once

#include "broker/core/trace/owed.h"
#include "broker/core/trace/whereabouts.h"

namespace escrow::core {

v1::GroupTrace FollowGroup(const State& state, const OwedMessages& owed, Lookups& lookups,
                           const Whereabouts& message, const Subscription& subscription);

}  // namespace escrow::core
