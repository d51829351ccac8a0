#include "broker/core/retention/expiry_sweep.h"

#include <algorithm>

#include "broker/core/delivery/expiry.h"

namespace escrow::core {
namespace {

// As the index has them.
constexpr std::uint64_t kOffsetsPerSweep = 256;
// Of one tick: so many looks at a subscription, of which one that reads a page counts as many.
constexpr int kLooksPerTick = 256;
constexpr int kLooksPerPage = 16;
// Messages that expire within this time share a sweep.
constexpr Millis kSweepGrain = std::chrono::seconds(1);
// A page whose messages have all been acknowledged takes memory until it is swept again.
constexpr Millis kLongestBetweenSweeps = std::chrono::hours(1);

}  // namespace

void ExpirySweep::Tick() {
  DeadlineQueue<SubscriptionId>& sweeps = timers_.sweeps();
  for (const TopicId topic_id : timers_.TakeExpiring()) {
    const Topic* topic = state_.topics.Find(topic_id);
    if (topic == nullptr) continue;
    for (const SubscriptionId id : topic->subscriptions) {
      if (sweeps.Get(id) > now_.steady + kSweepGrain) sweeps.Set(id, now_.steady + kSweepGrain);
    }
  }
  for (int left = kLooksPerTick; left > 0 && FirstDue(sweeps) <= now_.steady; --left) {
    const Subscription& subscription = state_.subscriptions.Get(sweeps.begin()->second);
    // With no consumer, no commit comes to do this.
    if (subscription.by_queue && queue_offsets_.CatchUp(subscription)) {
      left -= kLooksPerPage;
      continue;
    }
    const std::optional<std::uint64_t> page = TakePage(subscription);
    if (!page) continue;
    left -= kLooksPerPage;
    // Those that have been due for longer go next.
    sweeps.Set(subscription.id, now_.steady);
    if (const std::optional<std::int64_t> again_ms = Sweep(subscription, *page)) {
      const Millis rounded = (Millis(*again_ms - 1) + kSweepGrain) / kSweepGrain * kSweepGrain;
      timers_.Of(subscription).pages_to_sweep.emplace(rounded.count(), *page);
    }
  }
}

Deadline ExpirySweep::NextDeadline() const {
  // What a tick has left over waits a moment, so that other work goes on.
  const Deadline soon = now_.steady + Millis(1);
  return timers_.has_expiring() ? soon : std::max(soon, FirstDue(timers_.sweeps()));
}

std::optional<std::uint64_t> ExpirySweep::TakePage(const Subscription& subscription) {
  SubscriptionTimers& timers = timers_.Of(subscription);
  auto& pages = timers.pages_to_sweep;
  if (!pages.empty() && pages.begin()->first <= now_.wall_ms) {
    return pages.extract(pages.begin()).value().second;
  }
  const Topic& topic = *subscription.topic;
  timers.swept_until = subscription.NextOwed(timers.swept_until);
  if (timers.swept_until < topic.expiring_until) {
    const std::uint64_t page = timers.swept_until / kOffsetsPerSweep;
    timers.swept_until = std::min((page + 1) * kOffsetsPerSweep, topic.next_offset);
    return page;
  }
  // A long wait is cut into pieces that notice when the wall clock is set.
  timers_.sweeps().Set(subscription.id,
                       pages.empty()
                           ? kNever
                           : now_.steady + std::min(Millis(pages.begin()->first - now_.wall_ms),
                                                    limits::kExpiryLag / 2));
  return std::nullopt;
}

std::optional<std::int64_t> ExpirySweep::Sweep(const Subscription& subscription,
                                               std::uint64_t page) {
  const Topic& topic = *subscription.topic;
  const std::uint64_t first = subscription.NextOwed(page * kOffsetsPerSweep);
  const std::uint64_t end = std::min((page + 1) * kOffsetsPerSweep, topic.next_offset);
  if (first >= end) return std::nullopt;
  const std::int64_t soon_ms = now_.wall_ms + (limits::kExpiryLag / 2).count();
  const auto entries = history_.ReadTopic(topic, first, end, kOffsetsPerSweep);
  if (!entries.ok()) return soon_ms;

  // A consumer that reads by queue does not say what it holds, so it gets time to commit.
  const std::int64_t grace_ms = subscription.by_queue ? limits::kQueueConsumerSilence.count() : 0;
  const bool has_room = HasRoomToExpireAhead(state_, config_, subscription);
  std::uint64_t unreached = subscription.NextOwed(subscription.next_offset);
  std::vector<TopicEntry> expired;
  std::optional<std::int64_t> again_ms;
  const auto come_back = [&](std::int64_t at_ms) {
    again_ms = std::min(again_ms.value_or(at_ms), at_ms);
  };
  for (const TopicEntry& entry : *entries) {
    if (entry.expires_at_ms == 0 || !IsUnfinished(subscription, entry)) continue;
    if (!entry.HasExpired(now_.wall_ms - grace_ms)) {
      come_back(std::min(entry.expires_at_ms, now_.wall_ms + kLongestBetweenSweeps.count()) +
                grace_ms);
    } else if (IsWithConsumer(subscription, entry.offset) ||
               (entry.offset > unreached && !has_room)) {
      come_back(soon_ms);
    } else {
      expired.push_back(entry);
      if (entry.offset == unreached) unreached = subscription.NextOwed(unreached + 1);
    }
  }
  if (expired.empty()) return again_ms;
  Expire(writer_, subscription, std::move(expired));
  timers_.Wake(subscription.id);
  return again_ms;
}

bool ExpirySweep::IsWithConsumer(const Subscription& subscription, std::uint64_t offset) const {
  const auto lease = subscription.leases.find(offset);
  return lease != subscription.leases.end() &&
         (lease->second.phase == Lease::Phase::kLeased || lease->second.is_staged() ||
          timers_.Of(subscription).leases.at(offset).revived);
}

}  // namespace escrow::core
