#include "broker/core/admin/backlogs.h"

#include <algorithm>
#include <ranges>

namespace escrow::core {
namespace {

// Between the end of a consumer's pull or connection and its next pull.
constexpr Millis kLongestGapOfConsumer = std::chrono::seconds(10);

}  // namespace

std::int64_t Backlogs::OwedSince(const Subscription& subscription, std::size_t& lookups_left) {
  if (subscription.lag() == 0) return 0;
  const auto redriven = subscription.redriven();
  const std::pair<std::uint64_t, std::uint64_t> offsets(
      subscription.NextOwed(0), redriven.empty() ? 0 : redriven.front().first);
  if (oldest_.size() > 2 * state_.subscriptions.by_key().size()) oldest_.clear();
  Oldest& oldest = oldest_[subscription.id];
  if (oldest.arrival.at_ms == 0 || oldest.offsets != offsets) {
    if (lookups_left == 0) return 0;
    --lookups_left;
    oldest = {offsets, FindRelease(*subscription.topic, offsets.first)};
    const Arrival back = redriven.empty() ? Arrival() : FindRedrive(offsets.second & ~kRedrivenBit);
    if (oldest.arrival.at_ms == 0 || (back.at_ms != 0 && back.position < oldest.arrival.position)) {
      oldest.arrival = back;
    }
  }
  if (oldest.arrival.at_ms == 0) return 0;
  std::int64_t since_ms =
      now_.wall_ms - history_.AgeOf(oldest.arrival.position, oldest.arrival.at_ms).count();
  // A group that starts on old messages, or is moved back to them, is not late with them.
  for (const records::Generation& generation : subscription.generations) {
    if (generation.cause() != records::Generation::CONTINUED &&
        generation.began_at_ms() <= now_.wall_ms) {
      since_ms = std::max(since_ms, generation.began_at_ms());
    }
  }
  return std::min(since_ms, now_.wall_ms);
}

Backlogs::Arrival Backlogs::FindRelease(const Topic& topic, std::uint64_t from) {
  if (from >= topic.next_offset) return {};
  const auto entries = history_.ReadTopic(topic, from, topic.next_offset, 1);
  if (!entries.ok() || entries->empty()) return {};
  return {entries->front().released_in, entries->front().released_at_ms};
}

// The entry of a redriven message has the time of its first release, which is all that is left once
// retention has taken the redrive's record.
Backlogs::Arrival Backlogs::FindRedrive(std::uint64_t offset) {
  const Trails::Found redrive = history_.trails().FindNote({kRedriveTopic, offset});
  if (redrive.ok() && *redrive) return {(*redrive)->extent.position, (*redrive)->at_ms};
  return FindRelease(state_.topics.Get(kRedriveTopic), offset);
}

bool Backlogs::HasConsumer(const Subscription& subscription) const {
  const SubscriptionTimers& timers = timers_.delivery.Of(subscription);
  const std::size_t held = subscription.Count(Lease::Phase::kLeased) +
                           subscription.Count(Lease::Phase::kStaged) + timers.revived;
  if (held + polls_.CountWaiting(subscription.id) + queue_pulls_.CountWaiting(subscription) > 0 ||
      timers.attended_until > now_.steady) {
    return true;
  }
  // Its connection may go on with other topics, so its own latest pull must be recent too.
  const Deadline lately = now_.steady - kLongestGapOfConsumer;
  return timers.last_puller &&
         consumers_.FateAt(*timers.last_puller, lately + Millis(1)) !=
             ConsumerLiveness::Fate::kGone &&
         std::ranges::any_of(timers.filters_used_until,
                             [&](Deadline until) { return until > lately; });
}

bool Backlogs::HasHadConsumer(const Subscription& subscription) const {
  const SubscriptionTimers& timers = timers_.delivery.Of(subscription);
  return timers.last_puller.has_value() || timers.attended_until != Deadline();
}

}  // namespace escrow::core
