#pragma once

#include <cstdint>
#include <optional>

#include "escrow/v1/consumer.pb.h"
#include "tools/escrowctl/cli/command.h"

namespace escrow::ctl {

// The flags that name a place in a topic. Without any, it is the oldest retained message.
struct StartFlags {
  std::uint64_t offset = 0;
  std::optional<std::int64_t> since_ms;
  bool end = false;

  void AddTo(Command& verb, bool offer_end) {
    const Flag by_offset = verb.Number("--offset", offset, "Start at this offset");
    const Flag by_time =
        verb.Time("--since", since_ms, "Start at a time (2030-01-31T09:00:00Z) or an age (15m)")
            .Excludes(by_offset);
    if (!offer_end) return;
    verb.Switch("--from-end", end, "Start with the next message to come")
        .Excludes(by_offset)
        .Excludes(by_time);
  }

  v1::Start ToStart() const {
    v1::Start start;
    if (offset > 0) start.set_offset(offset);
    if (since_ms) start.set_released_at_ms(*since_ms);
    if (end) start.set_end(true);
    return start;
  }
};

}  // namespace escrow::ctl
