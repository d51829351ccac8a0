// The rules for a message's time to live. It follows the wall clock, but what a group has once
// counted as expired stays so, however the clock is set.
#pragma once

#include <cstdint>
#include <vector>

#include "broker/core/base/config.h"
#include "broker/core/writer.h"

namespace escrow::core {

// For an entry that is yet to be released, and has its delay. If it would expire before that ends,
// it is held only until it expires.
void SetExpiry(records::Entry& entry, std::int64_t expires_at_ms);

// Whether the group is to get the message no more, be it counted or not.
inline bool HasExpiredFor(const Subscription& subscription, const TopicEntry& entry,
                          std::int64_t now_ms) {
  return entry.expires_at_ms != 0 &&
         (entry.HasExpired(now_ms) || subscription.expired_ahead.Contains(entry.offset));
}

// Whether the subscription may note more messages that have expired behind others.
bool HasRoomToExpireAhead(const State& state, const Config& config,
                          const Subscription& subscription);

// The group is owed these no more, and counts them. Each must be owed, and held by no consumer.
void Expire(Writer& writer, const Subscription& subscription, std::vector<TopicEntry> entries);

}  // namespace escrow::core
