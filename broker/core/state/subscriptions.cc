#include "broker/core/state/subscriptions.h"

#include <glog/logging.h>

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace escrow::core {
namespace {

using Phase = Lease::Phase;

constexpr std::size_t kBytesPerLease = 256;
// In its key's queue.
constexpr std::size_t kBytesPerQueued = 2;

void PutLease(Subscription& subscription, std::uint64_t offset, const Lease& lease) {
  const auto [place, is_new] = subscription.leases.emplace(offset, lease);
  if (is_new) {
    if (lease.key != OrderingKey::kNone) subscription.by_key.emplace(lease.key, offset);
    subscription.passed.Erase(offset) || subscription.queued.Erase(offset);
  } else {
    --subscription.in_phase[Raw(std::exchange(place->second, lease).phase)];
  }
  ++subscription.in_phase[Raw(lease.phase)];
}

std::optional<std::uint64_t> FreeNextOf(Subscription& subscription, OrderingKey key) {
  if (subscription.HasLease(key)) {
    auto first = subscription.by_key.lower_bound({key, RedrivenOffset(0)});
    if (first == subscription.by_key.end() || first->first != key) {
      first = subscription.by_key.lower_bound({key, 0});
    }
    const std::uint64_t next = first->second;
    if (subscription.leases.at(next).phase != Phase::kQueued) return std::nullopt;
    PutLease(subscription, next, {.key = key});
    return next;
  }
  const auto queue = subscription.key_queues.find(key);
  for (bool has_more = queue != subscription.key_queues.end(); has_more;) {
    const std::uint64_t next = queue->second.front();
    has_more = queue->second.Pop();
    if (!has_more) subscription.key_queues.erase(queue);
    if (!subscription.queued.Contains(next)) continue;
    PutLease(subscription, next, {.key = key});
    return next;
  }
  return std::nullopt;
}

std::size_t BytesOf(const v1::FilterInfo& filter) { return filter.filter().ByteSizeLong(); }

}  // namespace

std::size_t Subscription::waiting_bytes() const {
  return (undelivered() * kBytesPerLease) + passed.bytes() + queued.bytes() +
         (queued.size() * kBytesPerQueued) + expired_ahead.bytes();
}

std::uint64_t Subscription::NextOwed(std::uint64_t from) const {
  const std::uint64_t unreached = expired_ahead.NextAbsent(std::max(from, next_offset));
  if (from >= next_offset) return unreached;
  const auto lease = leases.lower_bound(from);
  return std::min({unreached, lease == leases.end() ? unreached : lease->first,
                   passed.Next(from).value_or(unreached), queued.Next(from).value_or(unreached)});
}

std::optional<std::uint64_t> Subscription::HeadOf(OrderingKey key) const {
  for (auto next = by_key.lower_bound({key, 0});
       next != by_key.end() && next->first == key && !IsRedriven(next->second); ++next) {
    if (leases.at(next->second).phase != Phase::kQueued) return next->second;
  }
  return std::nullopt;
}

bool Subscription::IsBehindAnother(std::uint64_t offset, OrderingKey key) const {
  return key != OrderingKey::kNone && !IsRedriven(offset) && HeadOf(key).value_or(offset) < offset;
}

std::optional<std::uint64_t> Subscription::NextBehind(std::uint64_t offset, OrderingKey key) const {
  const auto next = by_key.upper_bound({key, offset});
  if (next != by_key.end() && next->first == key) return next->second;
  const auto queue = key_queues.find(key);
  if (queue == key_queues.end()) return std::nullopt;
  if (queued.Contains(queue->second.front())) return queue->second.front();
  // Retention has taken the first ones.
  for (OffsetQueue rest = queue->second; rest.Pop();) {
    if (queued.Contains(rest.front())) return rest.front();
  }
  return std::nullopt;
}

bool HasBacklog(const Subscription& subscription) {
  return !subscription.leases.empty() || subscription.passed.size() > 0 ||
         subscription.expired_ahead.size() > 0;
}

records::QueuesChanged UnchangedQueues(const Subscription& subscription) {
  records::QueuesChanged changed;
  changed.set_subscription(Raw(subscription.id));
  changed.set_next_offset(subscription.next_offset);
  changed.set_acked_ahead(subscription.acked_ahead);
  return changed;
}

std::string Subscriptions::Key(absl::string_view group, absl::string_view topic) {
  return absl::StrCat(group, " ", topic);
}

Subscription& Subscriptions::Add(Subscription subscription) {
  Subscription& added = by_id_[subscription.id];
  added = std::move(subscription);
  by_key_[Key(added.group, added.topic->name)] = &added;

  return added;
}

Subscription Subscriptions::Remove(SubscriptionId id) {
  Subscription& subscription = Get(id);
  total_unacked_ -= subscription.unacked();
  total_waiting_bytes_ -= subscription.waiting_bytes();
  for (const v1::FilterInfo& filter : subscription.filters) total_filter_bytes_ -= BytesOf(filter);
  total_queues_ -= subscription.queues.size();

  by_key_.erase(Key(subscription.group, subscription.topic->name));
  return std::move(by_id_.extract(id).mapped());
}

const Subscription* Subscriptions::Find(SubscriptionId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &found->second;
}

const Subscription* Subscriptions::Find(absl::string_view group, absl::string_view topic) const {
  const auto found = by_key_.find(Key(group, topic));
  return found == by_key_.end() ? nullptr : found->second;
}

Subscription& Subscriptions::Get(SubscriptionId id) {
  const auto found = by_id_.find(id);
  CHECK(found != by_id_.end()) << "no subscription has the id " << Raw(id);
  return found->second;
}

std::vector<const Subscription*> Subscriptions::OfGroup(absl::string_view group) const {
  std::vector<const Subscription*> found;
  for (auto next = by_key_.lower_bound(Key(group, ""));
       next != by_key_.end() && next->second->group == group; ++next) {
    found.push_back(next->second);
  }
  return found;
}

const Subscription* Subscriptions::FirstOfGroup(absl::string_view group) const {
  for (auto next = by_key_.lower_bound(Key(group, ""));
       next != by_key_.end() && next->second->group == group; ++next) {
    if (!next->second->has_own_dead_letters()) return next->second;
  }
  return nullptr;
}

void Subscriptions::ChangeIds(std::uint64_t salt) {
  for (auto& [id, subscription] : std::exchange(by_id_, {})) {
    subscription.id = SubscriptionId{Raw(id) ^ salt};
    Add(std::move(subscription));
  }
}

void Subscriptions::Change(Subscription& subscription, const auto& change) {
  if (subscription.awaits_chunk) return;
  total_unacked_ -= subscription.unacked();
  total_waiting_bytes_ -= subscription.waiting_bytes();
  change();
  total_unacked_ += subscription.unacked();
  total_waiting_bytes_ += subscription.waiting_bytes();
}

void Subscriptions::SetLease(Subscription& subscription, std::uint64_t offset, Lease lease) {
  Change(subscription, [&] {
    const std::size_t queued = subscription.queued.size();
    PutLease(subscription, offset, lease);
    if (subscription.queued.size() < queued) TrimKeyQueue(subscription, lease.key);
  });
}

void Subscriptions::PassOver(Subscription& subscription, std::uint64_t offset, OrderingKey key) {
  Change(subscription, [&] {
    if (key == OrderingKey::kNone) return subscription.passed.Append(offset);
    if (!subscription.HasLease(key)) return PutLease(subscription, offset, {.key = key});
    subscription.queued.Append(offset);
    const auto [queue, is_new] = subscription.key_queues.try_emplace(key, offset);
    if (!is_new) queue->second.Push(offset);
  });
}

std::optional<std::uint64_t> Subscriptions::Requeue(Subscription& subscription,
                                                    std::uint64_t offset, OrderingKey key) {
  std::optional<std::uint64_t> overtaken;
  bool must_wait = subscription.HasLease(key);
  if (must_wait && IsRedriven(offset)) {
    const std::uint64_t head = subscription.by_key.lower_bound({key, 0})->second;
    must_wait = IsRedriven(head) || subscription.leases.at(head).phase != Phase::kUnclaimed;
    if (!must_wait) overtaken = head;
  }
  if (overtaken) SetLease(subscription, *overtaken, {.phase = Phase::kQueued, .key = key});
  SetLease(subscription, offset,
           {.phase = must_wait ? Phase::kQueued : Phase::kUnclaimed, .key = key});
  return overtaken;
}

std::optional<std::uint64_t> Subscriptions::Finish(Subscription& subscription,
                                                   std::uint64_t offset) {
  std::optional<std::uint64_t> freed;
  Change(subscription, [&] {
    const auto found = subscription.leases.find(offset);
    if (found == subscription.leases.end()) {
      subscription.passed.Erase(offset) || subscription.queued.Erase(offset);
      return;
    }
    const Lease lease = found->second;
    subscription.leases.erase(found);
    --subscription.in_phase[Raw(lease.phase)];
    if (lease.key == OrderingKey::kNone) return;
    subscription.by_key.erase({lease.key, offset});
    if (lease.phase == Phase::kQueued) return;
    const std::optional<std::uint64_t> head = subscription.HeadOf(lease.key);
    if (!head) freed = FreeNextOf(subscription, lease.key);
    if (head > offset) freed = head;
  });
  return freed;
}

std::uint64_t Subscriptions::Advance(Subscription& subscription, std::uint64_t next_offset) {
  if (subscription.expired_ahead.size() > 0) {
    Change(subscription, [&] { subscription.expired_ahead.EraseBefore(next_offset); });
  }
  return std::exchange(subscription.next_offset, next_offset);
}

void Subscriptions::ExpireAhead(Subscription& subscription, std::uint64_t offset) {
  Change(subscription, [&] { subscription.expired_ahead.Insert(offset); });
}

void Subscriptions::TrimKeyQueue(Subscription& subscription, OrderingKey key) {
  const auto queue = subscription.key_queues.find(key);
  if (queue == subscription.key_queues.end()) return;
  while (!subscription.queued.Contains(queue->second.front())) {
    if (!queue->second.Pop()) return void(subscription.key_queues.erase(queue));
  }
}

void Subscriptions::SetWaiting(Subscription& subscription, OffsetSet passed, OffsetSet queued,
                               RunSet expired_ahead) {
  Change(subscription, [&] {
    subscription.expired_ahead = std::move(expired_ahead);
    subscription.passed = std::move(passed);
    subscription.queued = std::move(queued);
  });
}

void Subscriptions::AddQueues(Subscription& subscription, std::size_t count) {
  if (count <= subscription.queues.size()) return;
  total_queues_ += count - subscription.queues.size();
  subscription.queues.resize(count);
}

void Subscriptions::AddFilter(Subscription& subscription, const v1::FilterInfo& filter) {
  total_filter_bytes_ += BytesOf(subscription.filters.emplace_back(filter));
  ++subscription.filters_version;
}

void Subscriptions::ForgetFilter(Subscription& subscription, std::size_t rank) {
  total_filter_bytes_ -= BytesOf(subscription.filters.at(rank));
  subscription.filters.erase(std::next(subscription.filters.begin(), static_cast<int>(rank)));
  ++subscription.filters_version;
}

}  // namespace escrow::core
