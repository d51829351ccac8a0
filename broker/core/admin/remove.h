// The rules for giving up what is owed, which only an operator may do.
#pragma once

#include "broker/core/attachments/reaper.h"
#include "broker/core/delivery/long_poll.h"
#include "broker/core/sessions.h"
#include "broker/core/writer.h"

namespace escrow::core {

Refusal DeleteTopic(const State& state, Writer& writer, Reaper& reaper,
                    const v1::DeleteTopicRequest& request, Call& call);
Refusal DeleteGroup(const State& state, Writer& writer, Reaper& reaper,
                    const v1::DeleteGroupRequest& request, Call& call);
Refusal SeekGroup(const State& state, Writer& writer, History& history, LongPolls& polls,
                  const v1::SeekGroupRequest& request, Call& call);

}  // namespace escrow::core
