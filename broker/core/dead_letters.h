// The rules for messages that a group keeps failing on: back-off, dead letters, and their return.
//
// A group's dead letters are the messages of "%DLQ%<group>" that the group itself has not
// acknowledged there, so retention keeps them like anything else that is owed.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "broker/core/context.h"

namespace escrow::core {

// Refers to the settings that it was made from.
struct RetryPolicy {
  explicit RetryPolicy(const v1::GroupSettings& settings);

  bool IsExhausted(const Lease& lease) const {
    return max_attempts > 0 && lease.tries() >= max_attempts;
  }
  std::uint32_t DelayAfter(const Lease& lease) const;

  std::uint32_t max_attempts = 0;
  std::span<const std::uint32_t> delays_ms;
};

// On a dead-letter topic, attempts have no limit.
RetryPolicy PolicyOf(const State& state, const Subscription& subscription);

// Moves unacknowledged messages to the group's dead-letter topic. No limit refuses that.
Refusal DeadLetter(Context& context, Subscription& subscription,
                   std::vector<std::uint64_t> offsets);

// Adds to `changed` the subscriptions whose waiting pulls may now get something.
Refusal Redrive(Context& context, const v1::RedriveRequest& request, Call& call,
                std::vector<SubscriptionId>& changed);

}  // namespace escrow::core
