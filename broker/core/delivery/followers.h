// What a pull may take behind the messages that its caller holds, so that one transaction can cover
// several messages of an ordering key. If they are given back, they go out one at a time again.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "broker/core/state/subscriptions.h"
#include "broker/core/timers/delivery_timers.h"
#include "escrow/v1/consumer.pb.h"

namespace escrow::core {

struct Followers {
  // Messages that have been reached. They rise, and each has another key.
  std::vector<std::uint64_t> offsets;
  // The keys of which the caller holds the last that has been reached.
  absl::flat_hash_set<OrderingKey> open_keys;
};

// Ignores the receipts of `pull.behind()` that are malformed, or no longer hold their message.
Followers FindFollowers(const Subscription& subscription, const SubscriptionTimers& timers,
                        const v1::PullRequest& pull);

}  // namespace escrow::core
