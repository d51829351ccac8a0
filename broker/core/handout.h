// The rules for what one pull gets: first what is due again, then what is new, and of each ordering
// key one message at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "broker/core/context.h"

namespace escrow::core {

// What a filter has been found to match.
struct Sieve {
  // Nothing is known from here on.
  std::uint64_t until = 0;
  // Sorted.
  std::vector<std::uint64_t> matches;
};

// Leases what the pull can have now into the call's reply. `sieve` is null without a filter.
Refusal HandOut(Context& context, Subscription& subscription, const v1::PullRequest& pull,
                const Sieve* sieve, Call& call);

// How many more messages the subscription may have unacknowledged.
std::size_t RoomForLeases(const Context& context, const Subscription& subscription);

inline std::uint32_t LeaseOrDefault(std::uint32_t lease_ms) {
  return lease_ms > 0 ? lease_ms : ToMillis(limits::kDefaultLease);
}

}  // namespace escrow::core
