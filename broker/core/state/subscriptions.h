// Each consumer group's progress through each topic that it reads.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/node_hash_map.h"
#include "broker/core/ids.h"
#include "broker/core/moment.h"
#include "broker/core/state/topics.h"

namespace escrow::core {

// A message that the group has reached and not acknowledged.
struct Lease {
  // 0 until it is delivered.
  std::uint32_t attempt = 0;
  // Attempts that never reached a handler.
  std::uint32_t untried = 0;
  // The length that it was pulled with; 0 once it has been given back.
  std::uint32_t held_ms = 0;
  // When it may be delivered again. Never, while it is staged or behind another with its key.
  Deadline until;
  OrderingKey key = OrderingKey::kNone;

  // A transaction has staged its ack.
  bool staged = false;

  bool is_queued() const { return until == kNever && !staged; }
  std::uint32_t tries() const { return attempt - untried; }
};

// Every offset below `next_offset` is acknowledged, unless it is in `unacked`.
struct Subscription {
  SubscriptionId id{};
  std::string group;
  Topic* topic = nullptr;
  std::uint64_t next_offset = 0;
  // Lost to retention, if the group allows that.
  std::uint64_t expired = 0;

  // Kept by Subscriptions.
  absl::btree_map<std::uint64_t, Lease> unacked;
  absl::btree_set<std::pair<Deadline, std::uint64_t>> by_deadline;
  // Of each key here, all but one are queued.
  absl::btree_set<std::pair<OrderingKey, std::uint64_t>> by_key;

  std::uint64_t lag() const { return topic->next_offset - next_offset + unacked.size(); }
  std::uint64_t first_owed() const {
    return unacked.empty() ? next_offset : unacked.begin()->first;
  }
  bool IsOwed(std::uint64_t offset) const {
    return offset >= next_offset || unacked.contains(offset);
  }
  bool HasUnacked(OrderingKey key) const {
    const auto first = by_key.lower_bound({key, 0});
    return first != by_key.end() && first->first == key;
  }
};

class Subscriptions {
 public:
  // Sorts by group, then topic, and serves as a page token.
  static std::string Key(absl::string_view group, absl::string_view topic);

  Subscription& Add(Subscription subscription);
  void Remove(SubscriptionId id);
  Subscription* Find(SubscriptionId id);
  Subscription* Find(absl::string_view group, absl::string_view topic);
  Subscription& Get(SubscriptionId id);
  const Subscription& Get(SubscriptionId id) const { return by_id_.at(id); }
  std::vector<const Subscription*> OfGroup(absl::string_view group) const;
  // Changes every id by exclusive or with `salt`.
  void ChangeIds(std::uint64_t salt);

  void SetLease(Subscription& subscription, std::uint64_t offset, Lease lease);
  // Makes the message available: at once, or after those with its key.
  void Enqueue(Subscription& subscription, std::uint64_t offset, OrderingKey key);
  void RemoveLease(Subscription& subscription, std::uint64_t offset);

  // Notes that the subscription's waiting pulls may now get something.
  void Wake(SubscriptionId id) { woken_.insert(id); }
  absl::btree_set<SubscriptionId> TakeWoken() { return std::exchange(woken_, {}); }

  std::size_t total_unacked() const { return total_unacked_; }
  const absl::btree_map<std::string, Subscription*>& by_key() const { return by_key_; }

 private:
  absl::node_hash_map<SubscriptionId, Subscription> by_id_;
  absl::btree_map<std::string, Subscription*> by_key_;
  std::size_t total_unacked_ = 0;
  absl::btree_set<SubscriptionId> woken_;
};

}  // namespace escrow::core
