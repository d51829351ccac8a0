// What operators can switch: a pause of the whole broker, and the settings of a consumer group.
#pragma once

#include "broker/core/delivery/long_poll.h"
#include "broker/core/queues/pulls.h"
#include "broker/core/sessions.h"
#include "broker/core/writer.h"

namespace escrow::core {

Refusal SetPause(const State& state, Writer& writer, LongPolls& polls,
                 const v1::SetPauseRequest& request, Call& call);
Refusal ForgetFilter(const State& state, Writer& writer, Timers& timers, const LongPolls& polls,
                     const QueuePulls& queue_pulls, const v1::ForgetFilterRequest& request,
                     Call& call);
Refusal ConfigureGroup(const State& state, Writer& writer, const Config& config, Timers& timers,
                       const v1::ConfigureGroupRequest& request, Call& call);

// The group's settings, with the defaults filled in.
v1::GroupSettings EffectiveSettings(const State& state, const std::string& group);

}  // namespace escrow::core
