#include "broker/core/delivery/retries.h"

#include <algorithm>
#include <array>

#include "broker/core/base/config.h"
#include "broker/core/delivery/dead_letters.h"

namespace escrow::core {
namespace {

constexpr auto kDefaultDelaysMs = [] {
  auto delays = std::to_array<std::uint32_t>(
      {1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200});
  for (std::uint32_t& seconds : delays) seconds *= 1000;
  return delays;
}();

// After the index has failed a dead letter.
constexpr Millis kRestAfterFailure = std::chrono::seconds(1);

// Another topic's acks wake no pull of this one.
constexpr Millis kLookAtOtherTopicsEvery(100);

std::size_t CountUnsettled(const Subscription& subscription) {
  return subscription.Count(Lease::Phase::kLeased) + subscription.Count(Lease::Phase::kLapsed);
}

records::Suspicion SuspicionAfterLapse(const RetryPolicy& policy, const Lease& lease) {
  if (policy.max_attempts > 0 && lease.tries() + 1 >= policy.max_attempts) {
    return records::SUSPICION_LAST_ATTEMPT;
  }
  return lease.suspicion == records::SUSPICION_NONE ? records::SUSPICION_SLIGHT
                                                    : records::SUSPICION_STRONG;
}

}  // namespace

RetryPolicy::RetryPolicy(const v1::GroupSettings& settings)
    : max_attempts(settings.has_max_attempts() ? settings.max_attempts()
                                               : limits::kDefaultAttempts),
      delays_ms(settings.back_off().delays_ms().data(), settings.back_off().delays_ms_size()) {
  if (delays_ms.empty()) delays_ms = kDefaultDelaysMs;
}

std::uint32_t RetryPolicy::DelayAfter(const Lease& lease) const {
  return delays_ms[std::clamp<std::size_t>(lease.tries(), 1, delays_ms.size()) - 1];
}

RetryPolicy PolicyOf(const State& state, const Subscription& subscription) {
  RetryPolicy policy(state.SettingsOf(subscription.group));
  if (subscription.topic->has_dead_letters()) policy.max_attempts = 0;
  return policy;
}

std::optional<records::Isolation> Retries::IsolationOf(const Subscription& subscription,
                                                       std::uint64_t offset) const {
  const Lease& suspect = subscription.leases.at(offset);
  const Deadline ended =
      timers_.delivery.EndOf(timers_.delivery.Of(subscription).leases.at(offset));
  const bool has_lapsed = suspect.phase == Lease::Phase::kLapsed;
  const ConsumerLiveness::Fate fate =
      has_lapsed ? consumers_.FateAt(suspect.holder, ended) : ConsumerLiveness::Fate::kUnknown;
  const bool survived = fate == ConsumerLiveness::Fate::kSurvived;
  if (PolicyOf(state_, subscription).IsExhausted(suspect)) {
    if (!survived) return records::ISOLATION_EXCLUSIVE;
    if (suspect.isolation != records::ISOLATION_NONE) return std::nullopt;
  }
  if (survived || suspect.isolation == records::ISOLATION_HARMLESS)
    return records::ISOLATION_HARMLESS;
  // After a restart of the broker, thousands of ordinary failures must not wait for each other.
  return fate == ConsumerLiveness::Fate::kGone || suspect.isolation == records::ISOLATION_EXCLUSIVE
             ? records::ISOLATION_EXCLUSIVE
             : records::ISOLATION_SINGLE;
}

Deadline Retries::TurnOfSuspect(const Subscription& subscription, std::uint64_t offset,
                                std::optional<records::Isolation> isolation) const {
  if (isolation != records::ISOLATION_EXCLUSIVE) return {};
  const bool is_last = subscription.leases.at(offset).suspicion == records::SUSPICION_LAST_ATTEMPT;
  Deadline turn;
  for (const Subscription* other : state_.subscriptions.OfGroup(subscription.group)) {
    const SubscriptionTimers& theirs = timers_.delivery.Of(*other);
    if (theirs.leased_exclusively == 0) continue;
    const Deadline at = is_last ? theirs.next_last_attempt_at : theirs.next_suspect_at;
    turn = std::max(
        turn, other == &subscription ? at : std::min(at, now_.steady + kLookAtOtherTopicsEvery));
  }
  return turn;
}

bool Retries::IsToBlame(const Subscription& subscription, const Lease& lease,
                        Deadline ended) const {
  if (lease.isolation == records::ISOLATION_EXCLUSIVE &&
      lease.suspicion == records::SUSPICION_LAST_ATTEMPT) {
    return true;
  }
  if (lease.isolation != records::ISOLATION_NONE &&
      consumers_.FateAt(lease.holder, ended) == ConsumerLiveness::Fate::kSurvived) {
    return true;
  }
  return CountUnsettled(subscription) == 1 &&
         std::ranges::all_of(state_.subscriptions.OfGroup(subscription.group),
                             [&](const Subscription* other) {
                               return other == &subscription || CountUnsettled(*other) == 0;
                             });
}

Refusal Retries::EndSomeLeases(const Subscription& subscription) {
  const auto due = timers_.delivery.FindEnded(subscription, now_.steady, limits::kPullMessages);
  const RetryPolicy policy = PolicyOf(state_, subscription);
  records::Record record;
  std::vector<std::uint64_t> dead;
  for (const auto& [until, offset] : due) {
    const Lease& lease = subscription.leases.at(offset);
    if (lease.phase != Lease::Phase::kBackingOff) {
      if (!policy.IsExhausted(lease) || !IsToBlame(subscription, lease, until)) {
        record.mutable_lapsed()->add_offsets(offset);
        record.mutable_lapsed()->add_suspicions(SuspicionAfterLapse(policy, lease));
        continue;
      }
    } else if (!policy.IsExhausted(lease) || lease.is_suspect()) {
      timers_.delivery.EndBackOff(subscription, offset);
      continue;
    }
    dead.push_back(offset);
  }
  if (record.has_lapsed()) {
    record.mutable_lapsed()->set_subscription(Raw(subscription.id));
    writer_.Write(record);
  }
  return GiveUp(subscription, std::move(dead));
}

Refusal Retries::GiveUp(const Subscription& subscription, std::vector<std::uint64_t> offsets,
                        const v1::NackRequest* nack) {
  return DeadLetter(state_, writer_, history_, pressure_.disk_room, subscription,
                    std::move(offsets), nack);
}

void Retries::EndDueLeases(const Subscription& subscription) {
  DeliveryTimers& timers = timers_.delivery;
  if (timers.alarms().Get(subscription.id) > now_.steady) return;
  timers.ClearAlarm(subscription.id);
  timers.Wake(subscription.id);
  const Refusal failure = EndSomeLeases(subscription);
  timers.SetAlarm(subscription.id,
                  failure ? now_.steady + kRestAfterFailure : timers.FirstEnd(subscription));
}

void Retries::EndDueLeases() {
  std::vector<SubscriptionId> due;
  for (const auto& [at, id] : timers_.delivery.alarms()) {
    if (at > now_.steady) break;
    due.push_back(id);
  }
  for (const SubscriptionId id : due) EndDueLeases(state_.subscriptions.Get(id));
}

}  // namespace escrow::core
