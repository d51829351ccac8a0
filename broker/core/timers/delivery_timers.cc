#include "broker/core/timers/delivery_timers.h"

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
    SetAlarm(subscription.id, timer.until);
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
