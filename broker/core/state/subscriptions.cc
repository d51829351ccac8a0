#include "broker/core/state/subscriptions.h"

#include <glog/logging.h>

#include "absl/strings/str_cat.h"

namespace escrow::core {

std::string Subscriptions::Key(absl::string_view group, absl::string_view topic) {
  return absl::StrCat(group, " ", topic);
}

Subscription& Subscriptions::Add(Subscription subscription) {
  Subscription& added = by_id_[subscription.id];
  added = std::move(subscription);
  by_key_[Key(added.group, added.topic->name)] = &added;
  added.topic->subscriptions.push_back(added.id);
  return added;
}

void Subscriptions::Remove(SubscriptionId id) {
  const Subscription& subscription = Get(id);
  total_unacked_ -= subscription.unacked.size();
  std::erase(subscription.topic->subscriptions, id);
  by_key_.erase(Key(subscription.group, subscription.topic->name));
  by_id_.erase(id);
}

Subscription* Subscriptions::Find(SubscriptionId id) {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &found->second;
}

Subscription* Subscriptions::Find(absl::string_view group, absl::string_view topic) {
  const auto found = by_key_.find(Key(group, topic));
  return found == by_key_.end() ? nullptr : found->second;
}

Subscription& Subscriptions::Get(SubscriptionId id) {
  Subscription* found = Find(id);
  CHECK(found != nullptr) << "no subscription has the id " << Raw(id);
  return *found;
}

std::vector<const Subscription*> Subscriptions::OfGroup(absl::string_view group) const {
  std::vector<const Subscription*> found;
  for (auto next = by_key_.lower_bound(Key(group, ""));
       next != by_key_.end() && next->second->group == group; ++next) {
    found.push_back(next->second);
  }
  return found;
}

void Subscriptions::ChangeIds(std::uint64_t salt) {
  auto old = std::exchange(by_id_, {});
  for (auto& [id, subscription] : old) subscription.topic->subscriptions.clear();
  for (auto& [key, subscription] : std::exchange(by_key_, {})) {
    subscription->id = SubscriptionId{Raw(subscription->id) ^ salt};
    Add(std::move(*subscription));
  }
}

void Subscriptions::SetLease(Subscription& subscription, std::uint64_t offset, Lease lease) {
  const auto [place, is_new] = subscription.unacked.emplace(offset, lease);
  if (is_new) {
    ++total_unacked_;
    if (lease.key != OrderingKey::kNone) subscription.by_key.emplace(lease.key, offset);
  } else {
    subscription.by_deadline.erase({place->second.until, offset});
    place->second = lease;
  }
  subscription.by_deadline.emplace(lease.until, offset);
}

void Subscriptions::Enqueue(Subscription& subscription, std::uint64_t offset, OrderingKey key) {
  SetLease(subscription, offset,
           {.until = subscription.HasUnacked(key) ? kNever : Deadline(), .key = key});
}

void Subscriptions::RemoveLease(Subscription& subscription, std::uint64_t offset) {
  const auto found = subscription.unacked.find(offset);
  if (found == subscription.unacked.end()) return;
  const Lease lease = found->second;
  subscription.unacked.erase(found);
  subscription.by_deadline.erase({lease.until, offset});
  --total_unacked_;
  if (lease.key == OrderingKey::kNone) return;
  subscription.by_key.erase({lease.key, offset});
  if (lease.is_queued() || !subscription.HasUnacked(lease.key)) return;
  SetLease(subscription, subscription.by_key.lower_bound({lease.key, 0})->second,
           {.key = lease.key});
}

}  // namespace escrow::core
