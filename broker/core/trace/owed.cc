#include "broker/core/trace/owed.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "broker/core/delivery/dispatch.h"
#include "broker/core/delivery/retries.h"

namespace escrow::core {
namespace {

std::string WhyUndelivered(const Subscription& subscription, std::uint64_t offset,
                           const TopicEntry& entry) {
  if (subscription.by_queue) {
    const std::uint32_t queue = subscription.topic->QueueOf(entry.queue, entry.key, offset);
    return absl::StrCat("its queue ", queue, " is committed up to offset ",
                        subscription.ProgressOf(queue).offset,
                        ", and the broker cannot see what a consumer has in hand");
  }
  if (!IsRedriven(offset) && offset >= subscription.next_offset) {
    return offset == subscription.next_offset
               ? "it is the next to be pulled"
               : absl::StrCat("pulls have reached only offset ", subscription.next_offset);
  }
  const auto lease = subscription.leases.find(offset);
  if (subscription.queued.Contains(offset) ||
      (lease != subscription.leases.end() && lease->second.phase == Lease::Phase::kQueued)) {
    for (auto next = subscription.by_key.lower_bound({entry.key, 0});
         next != subscription.by_key.end() && next->first == entry.key && !IsRedriven(next->second);
         ++next) {
      if (subscription.leases.at(next->second).phase == Lease::Phase::kQueued) continue;
      return absl::StrCat("it is behind offset ", next->second, ", which has its ordering key");
    }
    return "it is behind a redriven message with its ordering key";
  }
  if (subscription.passed.Contains(offset)) {
    return "a pull has passed over it, and it waits for one whose filter wants it";
  }
  return "it is ready, and waits for a pull whose filter wants it";
}

}  // namespace

v1::Fate MakeFate(v1::Fate::State state, std::string why, std::int64_t at_ms) {
  v1::Fate fate;
  fate.set_state(state);
  fate.set_why(std::move(why));
  fate.set_at_ms(at_ms);
  return fate;
}

v1::Fate OwedMessages::Explain(const Subscription& subscription, std::uint64_t offset,
                               const TopicEntry& entry, Lookups& lookups) const {
  const auto found = subscription.leases.find(offset);
  const Lease lease = found == subscription.leases.end() ? Lease() : found->second;
  if (found != subscription.leases.end()) {
    const LeaseTimer& timer = timers_.delivery.Of(subscription).leases.at(offset);
    if (lease.is_staged() || lease.phase == Lease::Phase::kLeased || timer.revived) {
      return ExplainLeased(lease, timer);
    }
  }
  if (!subscription.by_queue && entry.HasExpired(now_.wall_ms)) {
    return MakeFate(v1::Fate::EXPIRED, "its time to live ended",
                    std::max(entry.expires_at_ms, entry.released_at_ms));
  }
  v1::Fate fate = lease.tries() > 0
                      ? ExplainFailed(subscription, offset, lookups)
                      : MakeFate(v1::Fate::WAITING, WhyUndelivered(subscription, offset, entry));
  if (!IsRedriven(offset) && offset >= subscription.next_offset) {
    fate.mutable_why()->append(DescribeLimit(subscription));
  }
  fate.mutable_why()->append(DescribeObstacle(subscription));
  return fate;
}

v1::Fate OwedMessages::ExplainLeased(const Lease& lease, const LeaseTimer& timer) const {
  v1::Fate fate =
      MakeFate(v1::Fate::IN_FLIGHT, absl::StrCat("attempt ", lease.tries(), " is with "));
  fate.set_attempts(lease.tries());
  fate.set_consumer(consumers_.NameOf(lease.holder));
  fate.mutable_why()->append(fate.consumer().empty()
                                 ? "a consumer that took it before the broker's last start"
                                 : fate.consumer());
  if (lease.is_staged()) {
    fate.mutable_why()->append("; a transaction has staged its ack, and is undecided");
  } else {
    fate.set_until_ms(now_.wall_ms + now_.MillisUntil(timers_.delivery.EndOf(timer)));
  }
  return fate;
}

v1::Fate OwedMessages::ExplainFailed(const Subscription& subscription, std::uint64_t offset,
                                     Lookups& lookups) const {
  const Lease& lease = subscription.leases.at(offset);
  v1::Fate fate = MakeFate(v1::Fate::RETRYING, absl::StrCat("attempt ", lease.tries()));
  fate.set_attempts(lease.tries());
  std::string& why = *fate.mutable_why();
  if (const records::Record* failure =
          lookups.Read(lookups.trails().FindFailure(subscription.id, offset))) {
    why += failure->has_nacked() ? " was nacked" : " ended with neither an ack nor a nack";
    fate.set_at_ms(failure->at_ms());
    fate.set_reason(failure->nacked().reason());
  } else {
    why += " failed, and the broker no longer knows how";
  }
  if (lease.is_suspect()) why += "; it may crash its consumer, so it will be delivered by itself";
  const Deadline until =
      timers_.delivery.EndOf(timers_.delivery.Of(subscription).leases.at(offset));
  if (until <= now_.steady) return fate;
  if (!lease.is_suspect() && PolicyOf(state_, subscription).IsExhausted(lease)) {
    why += ", and was its last, so it becomes a dead letter when its delay ends";
  } else {
    fate.set_until_ms(now_.wall_ms + now_.MillisUntil(until));
  }
  return fate;
}

std::string OwedMessages::DescribeObstacle(const Subscription& subscription) const {
  if (state_.IsDeliveryPaused(subscription.group)) return "; delivery is paused";
  return backlogs_.HasConsumer(subscription) ? "" : "; no consumer of the group is pulling";
}

std::string OwedMessages::DescribeLimit(const Subscription& subscription) const {
  if (subscription.by_queue) return "";
  if (!HasRoomToLease(state_, config_, subscription)) {
    return absl::StrCat("; the group is at its limit of unacknowledged deliveries, with ",
                        subscription.unacked());
  }
  if (HasRoomToWait(state_, config_, subscription)) return "";
  return "; the group is at its limit of messages that wait for an ordering key or a filter";
}

}  // namespace escrow::core
