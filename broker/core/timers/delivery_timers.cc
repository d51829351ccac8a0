#include "broker/core/timers/delivery_timers.h"

#include <algorithm>

#include "broker/core/base/config.h"

namespace escrow::core {

namespace {

void Delist(SubscriptionTimers& timers, std::uint64_t offset, const LeaseTimer& timer) {
  if (timer.leased_exclusively) --timers.leased_exclusively;
  if (timer.revived) --timers.revived;
  if (timer.listed == LeaseTimer::Listed::kByDeadline)
    timers.by_deadline.erase({timer.until, offset});
  if (timer.listed == LeaseTimer::Listed::kAvailable) timers.available.erase(timer.turn);
  if (timer.listed == LeaseTimer::Listed::kSuspect) timers.suspects.erase(timer.turn);
}

}  // namespace

void DeliveryTimers::Start(Deadline now) {
  started_ = now;
  for (auto& [id, timers] : by_id_) {
    timers.next_suspect_at = Resolve(timers.next_suspect_at);
    timers.next_last_attempt_at = Resolve(timers.next_last_attempt_at);
    for (auto& [queue, until] : timers.locked_until) until = now + limits::kQueueLock;
    alarms_.Set(id, FirstEnd(timers));
  }
}

std::vector<std::pair<Deadline, std::uint64_t>> DeliveryTimers::FindEnded(
    const Subscription& subscription, Deadline now, std::size_t limit) const {
  const auto& all = Of(subscription).by_deadline;
  std::vector<std::pair<Deadline, std::uint64_t>> ended;
  const auto take = [&](auto next, auto end) {
    for (std::size_t left = limit; left > 0 && next != end && Resolve(next->first) <= now;
         --left, ++next) {
      ended.emplace_back(Resolve(next->first), next->second);
    }
  };
  const auto recovered = all.lower_bound({kStart, 0});
  take(all.begin(), recovered);
  take(recovered, all.end());
  std::ranges::sort(ended);
  ended.resize(std::min(ended.size(), limit));
  return ended;
}

Deadline DeliveryTimers::FirstEnd(const SubscriptionTimers& timers) const {
  const Deadline first = FirstDue(timers.by_deadline);
  const auto recovered = timers.by_deadline.lower_bound({kStart, 0});
  return recovered == timers.by_deadline.end() ? first : std::min(first, Resolve(recovered->first));
}

void DeliveryTimers::Remove(SubscriptionId id) {
  ClearAlarm(id);
  sweeps_.Set(id, kNever);
  for (auto& [offset, timer] : by_id_.at(id).leases) Untie(id, offset, timer);
  by_id_.erase(id);
}

void DeliveryTimers::ChangeIds(std::uint64_t salt) {
  for (auto& [id, timers] : std::exchange(by_id_, {})) {
    by_id_.emplace(SubscriptionId{Raw(id) ^ salt}, std::move(timers));
  }
  for (const auto& [at, id] : std::exchange(alarms_, {}))
    alarms_.Set(SubscriptionId{Raw(id) ^ salt}, at);
  for (const auto& [stream, id, offset] : std::exchange(tied_, {}))
    tied_.emplace(stream, SubscriptionId{Raw(id) ^ salt}, offset);
  for (const auto& [at, id] : std::exchange(sweeps_, {}))
    sweeps_.Set(SubscriptionId{Raw(id) ^ salt}, at);
}

void DeliveryTimers::Track(const Subscription& subscription, std::uint64_t offset,
                           std::optional<Deadline> until) {
  const auto found = subscription.leases.find(offset);
  if (found != subscription.leases.end()) {
    const Lease& lease = found->second;
    const bool runs =
        lease.phase == Lease::Phase::kLeased || lease.phase == Lease::Phase::kBackingOff;
    return Relist(subscription, offset, lease, runs, until);
  }
  SubscriptionTimers& timers = Of(subscription);
  if (const auto ended = timers.leases.extract(offset)) {
    Delist(timers, offset, ended.mapped());
    Untie(subscription.id, offset, ended.mapped());
  }
}

void DeliveryTimers::Renew(const Subscription& subscription, std::uint64_t offset, Deadline until) {
  Relist(subscription, offset, subscription.leases.at(offset), /*runs=*/true, until);
}

void DeliveryTimers::EndBackOff(const Subscription& subscription, std::uint64_t offset) {
  Relist(subscription, offset, subscription.leases.at(offset), /*runs=*/false, std::nullopt);
}

void DeliveryTimers::Relist(const Subscription& subscription, std::uint64_t offset,
                            const Lease& lease, bool runs, std::optional<Deadline> until) {
  SubscriptionTimers& timers = Of(subscription);
  LeaseTimer& timer = timers.leases[offset];
  Delist(timers, offset, timer);
  const bool is_held = lease.is_staged() || (runs && lease.phase != Lease::Phase::kBackingOff);
  if (!is_held) Untie(subscription.id, offset, timer);
  timer = {.until = until.value_or(timer.until), .stream = timer.stream};
  if (runs) {
    timer.listed = LeaseTimer::Listed::kByDeadline;
    timer.leased_exclusively =
        lease.phase != Lease::Phase::kBackingOff && lease.isolation == records::ISOLATION_EXCLUSIVE;
    timer.revived = lease.phase == Lease::Phase::kLapsed;
    if (timer.leased_exclusively) ++timers.leased_exclusively;
    if (timer.revived) ++timers.revived;
    timers.by_deadline.emplace(timer.until, offset);
    if (has_started()) SetAlarm(subscription.id, EndOf(timer));
  } else if (lease.phase != Lease::Phase::kQueued && !lease.is_staged() &&
             !subscription.IsBehindAnother(offset, lease.key)) {
    timer.listed =
        lease.is_suspect() ? LeaseTimer::Listed::kSuspect : LeaseTimer::Listed::kAvailable;
    timer.turn = timers.next_turn++;
    SubscriptionTimers::Turns& turns = lease.is_suspect() ? timers.suspects : timers.available;
    turns.emplace_hint(turns.end(), timer.turn, offset);
  }
}

void DeliveryTimers::Tie(SubscriptionId id, std::uint64_t offset, SessionId stream) {
  LeaseTimer& timer = by_id_.at(id).leases.at(offset);
  Untie(id, offset, timer);
  timer.stream = stream;
  tied_.emplace(stream, id, offset);
}

std::vector<std::pair<SubscriptionId, std::uint64_t>> DeliveryTimers::Untie(SessionId stream) {
  std::vector<std::pair<SubscriptionId, std::uint64_t>> leases;
  for (auto next = tied_.lower_bound({stream, SubscriptionId{0}, 0});
       next != tied_.end() && std::get<SessionId>(*next) == stream; ++next) {
    leases.emplace_back(std::get<SubscriptionId>(*next), std::get<std::uint64_t>(*next));
  }
  for (const auto& [id, offset] : leases) Untie(id, offset, by_id_.at(id).leases.at(offset));
  return leases;
}

void DeliveryTimers::Untie(SubscriptionId id, std::uint64_t offset, LeaseTimer& timer) {
  if (timer.stream != SessionId{}) tied_.erase({std::exchange(timer.stream, {}), id, offset});
}

absl::btree_set<SubscriptionId> DeliveryTimers::TakeWoken(const Topics& topics) {
  for (const TopicId id : std::exchange(grown_, {})) {
    const Topic* topic = topics.Find(id);
    if (topic != nullptr) woken_.insert(topic->subscriptions.begin(), topic->subscriptions.end());
  }
  return std::exchange(woken_, {});
}

}  // namespace escrow::core
