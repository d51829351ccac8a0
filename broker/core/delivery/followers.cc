#include "broker/core/delivery/followers.h"

#include <algorithm>
#include <optional>
#include <string>

namespace escrow::core {
namespace {

bool IsWithConsumer(const Lease& lease) {
  return lease.phase == Lease::Phase::kLeased || lease.is_staged();
}

// Null unless the receipt holds a message that another may follow. A redriven message is to go out
// ahead of the others with its key, so it ends the following.
const Lease* FindLeader(const Subscription& subscription, const Receipt& receipt) {
  const auto found = subscription.leases.find(receipt.offset);
  if (receipt.subscription != subscription.id || found == subscription.leases.end()) return nullptr;
  const Lease& lease = found->second;
  if (lease.attempt != receipt.attempt || lease.key == OrderingKey::kNone ||
      !IsWithConsumer(lease)) {
    return nullptr;
  }
  const auto redriven = subscription.by_key.lower_bound({lease.key, RedrivenOffset(0)});
  if (redriven != subscription.by_key.end() && redriven->first == lease.key) return nullptr;
  const std::uint64_t head = subscription.HeadOf(lease.key).value_or(receipt.offset);
  return IsWithConsumer(subscription.leases.at(head)) ? &lease : nullptr;
}

// A suspect's last attempt waits until it can be made alone.
bool MayFollow(const Subscription& subscription, const SubscriptionTimers& timers,
               std::uint64_t offset) {
  const auto found = subscription.leases.find(offset);
  if (found == subscription.leases.end()) return true;
  const Lease& lease = found->second;
  return (lease.phase == Lease::Phase::kLapsed || lease.phase == Lease::Phase::kBackingOff) &&
         timers.leases.at(offset).listed == LeaseTimer::Listed::kNowhere &&
         lease.suspicion != records::SUSPICION_LAST_ATTEMPT;
}

}  // namespace

Followers FindFollowers(const Subscription& subscription, const SubscriptionTimers& timers,
                        const v1::PullRequest& pull) {
  Followers followers;
  absl::flat_hash_set<OrderingKey> served;
  for (const std::string& text : pull.behind()) {
    const std::optional<Receipt> receipt = Receipt::Parse(text);
    if (!receipt) continue;
    const Lease* leader = FindLeader(subscription, *receipt);
    if (leader == nullptr || served.contains(leader->key)) continue;
    const std::optional<std::uint64_t> next = subscription.NextBehind(receipt->offset, leader->key);
    if (next && !MayFollow(subscription, timers, *next)) continue;
    served.insert(leader->key);
    if (next) {
      followers.offsets.push_back(*next);
    } else {
      followers.open_keys.insert(leader->key);
    }
  }
  std::ranges::sort(followers.offsets);
  return followers;
}

}  // namespace escrow::core
