// What the connections of the Remoting door share.
#pragma once

#include <cstdint>
#include <set>
#include <utility>
#include <vector>

#include "broker/api/rocketmq/common/routes.h"
#include "broker/api/rocketmq/remoting/recent_sends.h"
#include "broker/api/session_table.h"
#include "common/remoting/frame.h"

namespace escrow::api::rocketmq::remoting {

// Never used twice, so a list may name a connection that has closed.
using ConnectionId = std::uint64_t;

struct DoorContext {
  SessionTable& sessions;
  const RouteOptions routes;
  core::Moment (*const clock)();
  FrameDecoder decoder;

  // The connections to run before the next step, at a time, or once memory is free.
  std::vector<ConnectionId> ready;
  std::set<std::pair<core::Deadline, ConnectionId>> alarms;
  std::vector<ConnectionId> awaiting_memory;
  // Those to flush after this step.
  std::vector<ConnectionId> to_flush;
  // Of all connections together.
  std::size_t checkers = 0;
  std::size_t lite_queues = 0;
  RecentSends recent_sends;
};

}  // namespace escrow::api::rocketmq::remoting
