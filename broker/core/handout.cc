#include "broker/core/handout.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "broker/core/dead_letters.h"
#include "broker/core/reading.h"

namespace escrow::core {
namespace {

class Handout {
 public:
  Handout(Context& context, Subscription& subscription, const v1::PullRequest& pull, Call& call)
      : context_(context),
        subscription_(subscription),
        call_(call),
        budget_(pull.max_messages(), pull.max_bytes()),
        next_offset_(subscription.next_offset),
        lease_ms_(LeaseOrDefault(pull.lease_ms())) {}

  Refusal TakeDueAgain() {
    std::vector<std::pair<TopicEntry, Lease>> taken;
    for (const auto& [until, offset] : subscription_.by_deadline) {
      const Lease& lease = subscription_.unacked.at(offset);
      if (until > context_.now.steady || budget_.messages_left() == 0) break;
      TopicEntry entry;
      ESCROW_RETURN_IF_REFUSED(FindEntry(context_, *subscription_.topic, offset, entry));
      if (budget_.Take(entry.item)) taken.emplace_back(entry, lease);
    }
    std::ranges::sort(taken, {}, [](const auto& due) { return due.first.offset; });
    for (const auto& [entry, lease] : taken) Add(entry, lease.key, lease.attempt + 1);
    return kAccepted;
  }

  Refusal TakeNew(const Sieve* sieve) {
    const Topic& topic = *subscription_.topic;
    const std::uint64_t end = sieve != nullptr ? sieve->until : topic.next_offset;
    std::size_t room = RoomForLeases(context_, subscription_);
    // Only keys and filters make it look further than it takes.
    for (std::size_t limit = budget_.messages_left();
         next_offset_ < end && budget_.messages_left() > 0 && room > 0;
         limit = limits::kPullMessages) {
      const auto entries = context_.history.ReadTopic(topic, next_offset_, end, limit);
      if (!entries.ok()) return RefuseUnreadable(entries.status());
      for (const TopicEntry& entry : *entries) {
        if (sieve == nullptr || std::ranges::binary_search(sieve->matches, entry.offset)) {
          if (room-- == 0 || !TakeOrQueue(entry)) return kAccepted;
        }
        next_offset_ = entry.offset + 1;
      }
      if (entries->size() < limit) next_offset_ = end;
    }
    return kAccepted;
  }

  void Write() {
    if (!record_.has_delivered() && next_offset_ == subscription_.next_offset) return;
    records::Delivered& delivered = *record_.mutable_delivered();
    delivered.set_subscription(Raw(subscription_.id));
    delivered.set_lease_ms(lease_ms_);
    delivered.set_next_offset(next_offset_);
    if (keys_.empty()) delivered.clear_keys();
    context_.Write(record_);
  }

 private:
  bool TakeOrQueue(const TopicEntry& entry) {
    const bool queued = entry.key != OrderingKey::kNone &&
                        (keys_.contains(entry.key) || subscription_.HasUnacked(entry.key));
    if (!queued && !budget_.Take(entry.item)) return false;
    Add(entry, entry.key, queued ? 0 : 1);
    return true;
  }

  void Add(const TopicEntry& entry, OrderingKey key, std::uint32_t attempt) {
    records::Delivered& delivered = *record_.mutable_delivered();
    delivered.add_offsets(entry.offset);
    delivered.add_attempts(attempt);
    delivered.add_keys(Raw(key));
    if (key != OrderingKey::kNone) keys_.insert(key);
    if (attempt == 0) return;
    v1::Delivery& delivery = AddDelivery(context_.state.topics, entry,
                                         *call_.reply.mutable_pull()->mutable_deliveries(), call_);
    delivery.set_attempt(attempt);
    delivery.set_receipt(Receipt{subscription_.id, entry.offset, attempt}.ToString());
  }

  Context& context_;
  Subscription& subscription_;
  Call& call_;
  ReplyBudget budget_;
  std::uint64_t next_offset_;
  const std::uint32_t lease_ms_;
  records::Record record_;
  absl::flat_hash_set<OrderingKey> keys_;
};

// Clears the way for a pull of `wanted` messages.
Refusal BuryExhausted(Context& context, Subscription& subscription, std::size_t wanted) {
  const RetryPolicy policy = PolicyOf(context.state, subscription);
  std::vector<std::uint64_t> exhausted;
  for (const auto& [until, offset] : subscription.by_deadline) {
    if (until > context.now.steady || wanted == 0) break;
    policy.IsExhausted(subscription.unacked.at(offset)) ? exhausted.push_back(offset)
                                                        : void(--wanted);
  }
  return DeadLetter(context, subscription, std::move(exhausted));
}

}  // namespace

Refusal HandOut(Context& context, Subscription& subscription, const v1::PullRequest& pull,
                const Sieve* sieve, Call& call) {
  call.reply.mutable_pull();
  if (context.state.IsDeliveryPaused(subscription.group)) return kAccepted;
  ESCROW_RETURN_IF_REFUSED(
      BuryExhausted(context, subscription, ReplyBudget(pull.max_messages(), 0).messages_left()));
  Handout handout(context, subscription, pull, call);
  ESCROW_RETURN_IF_REFUSED(handout.TakeDueAgain());
  ESCROW_RETURN_IF_REFUSED(handout.TakeNew(sieve));
  handout.Write();
  return kAccepted;
}

std::size_t RoomForLeases(const Context& context, const Subscription& subscription) {
  const auto room = [](std::size_t limit, std::size_t used) {
    return limit - std::min(limit, used);
  };
  const std::size_t in_all =
      room(context.config.max_unacked, context.state.subscriptions.total_unacked());
  // Groups that hoard leases slow the others down, but never stop them.
  return std::min(
      room(context.config.max_unacked_per_subscription, subscription.unacked.size()),
      std::max(in_all, room(limits::kDefaultPullMessages, subscription.unacked.size())));
}

}  // namespace escrow::core
