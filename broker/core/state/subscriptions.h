// Each consumer group's progress through each topic that it reads.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/node_hash_map.h"
#include "broker/core/base/time.h"
#include "broker/core/state/offset_set.h"
#include "broker/core/state/topics.h"

namespace escrow::core {

// The state of one message that the group has reached and not acknowledged.
struct Lease {
  enum class Phase : std::uint8_t {
    // Behind another message with its key.
    kQueued,
    // These two may be delivered now. The first never has been.
    kUnclaimed,
    kLapsed,
    // These two last until their timer ends.
    kLeased,
    kBackingOff,
    // A transaction has staged its ack.
    kStaged
  };
  static constexpr std::size_t kPhases = Raw(Phase::kStaged) + 1;

  Phase phase = Phase::kUnclaimed;
  records::Suspicion suspicion = records::SUSPICION_NONE;
  // Of its latest delivery.
  records::Isolation isolation = records::ISOLATION_NONE;
  bool return_on_disconnect = false;
  ConnectionId holder{};
  std::uint32_t attempt = 0;
  // Attempts that never reached a handler.
  std::uint32_t untried = 0;
  // The length that it was pulled with; 0 once it can be renewed no more.
  std::uint32_t held_ms = 0;

  OrderingKey key = OrderingKey::kNone;

  bool is_staged() const { return phase == Phase::kStaged; }
  bool is_suspect() const { return suspicion >= records::SUSPICION_STRONG; }
  bool is_leased_exclusively() const {
    return phase == Phase::kLeased && isolation == records::ISOLATION_EXCLUSIVE;
  }
  std::uint32_t tries() const { return attempt - untried; }
};

// Of a group that reads by queue.
struct QueueProgress {
  std::uint64_t offset = 0;
  // A hash of the client's id, or 0.
  std::uint64_t locked_by = 0;
  // Its consumer has taken up `Subscription::seeked_to`.
  bool resumed = false;
  // See records::QueuesChanged.
  std::uint64_t skipped_until = 0;
};

// Every offset below `next_offset` is done with, unless it is in `leases`, `passed` or `queued`.
// Redriven messages are in `leases`, under their RedrivenOffset(). Every later offset is owed,
// unless it is in `expired_ahead`.
struct Subscription {
  SubscriptionId id{};
  std::string group;
  const Topic* topic = nullptr;
  std::uint64_t next_offset = 0;
  // Lost to retention, if the group allows that.
  std::uint64_t expired = 0;
  // Wanted by no filter.
  std::uint64_t skipped = 0;
  // Their time to live ended.
  std::uint64_t ttl_expired = 0;
  // Those that its consumers have recently used.
  std::vector<v1::FilterInfo> filters;
  // Counts changes of which filters there are, since the broker's start.
  std::uint64_t filters_version = 0;
  // It has no leases then, and some offsets after `next_offset` are done with too.
  bool by_queue = false;
  std::optional<std::uint64_t> seeked_to;
  // At least as many as its topic has. Only Subscriptions adds to them.
  std::vector<QueueProgress> queues;
  // See records::QueuesChanged.
  std::uint64_t acked_ahead = 0;
  // Its latest ids, under which the index has what became of its messages. The last is `id`.
  std::vector<v1::records::Generation> generations;
  // Empty if only an operator can delete it.
  records::Lifetime lifetime;

  // In recovery, until a chunk of the checkpoint brings what follows. Changes to it are ignored.
  bool awaits_chunk = false;

  // All the rest is kept by Subscriptions.
  absl::btree_map<std::uint64_t, Lease> leases;
  // Messages without a key that wait for another filter.
  OffsetSet passed;
  // Messages behind another with their key. `key_queues` may also hold some that have expired.
  OffsetSet queued;
  absl::btree_map<OrderingKey, OffsetQueue> key_queues;
  // Messages that have expired before the group has reached them.
  RunSet expired_ahead;

  // Of each key here, all but one are queued, or were delivered behind that one.
  absl::btree_set<std::pair<OrderingKey, std::uint64_t>> by_key;

  std::array<std::size_t, Lease::kPhases> in_phase{};

  std::size_t Count(Lease::Phase phase) const { return in_phase[Raw(phase)]; }
  std::size_t undelivered() const {
    return Count(Lease::Phase::kQueued) + Count(Lease::Phase::kUnclaimed);
  }
  // Delivered and not acknowledged.
  std::size_t unacked() const { return leases.size() - undelivered(); }
  // An estimate of the memory of what has been reached and not delivered.
  std::size_t waiting_bytes() const;
  std::uint64_t lag() const {
    const std::uint64_t ahead = topic->next_offset - next_offset - expired_ahead.size();
    return ahead - std::min(acked_ahead, ahead - (ahead > 0 ? 1 : 0)) + leases.size() +
           passed.size() + queued.size() + awaiting_retry();
  }
  // Messages that it has sent back, and that have yet to be released to its retry topic.
  std::size_t awaiting_retry() const {
    return topic->has_retries() && topic->name.substr(kRetryPrefix.size()) == group ? topic->held
                                                                                    : 0;
  }
  // Everything from here on is owed, unless it has expired.
  std::uint64_t highest_offset() const {
    std::uint64_t highest = next_offset;
    for (const QueueProgress& queue : queues) highest = std::max(highest, queue.offset);
    return highest;
  }
  QueueProgress ProgressOf(std::uint32_t queue) const {
    QueueProgress progress = queue < queues.size() ? queues[queue] : QueueProgress();
    progress.offset = std::max(progress.offset, next_offset);
    return progress;
  }
  bool AwaitsResume(std::uint32_t queue) const { return seeked_to && !ProgressOf(queue).resumed; }
  bool has_lifetime() const { return lifetime.temporary() || lifetime.definition() != 0; }
  bool has_own_dead_letters() const {
    return topic->has_dead_letters() && topic->name.substr(kDeadLetterPrefix.size()) == group;
  }
  auto redriven() const {
    return std::ranges::subrange(leases.lower_bound(RedrivenOffset(0)), leases.end());
  }

  // The first offset of its topic from `from` on that is owed.
  std::uint64_t NextOwed(std::uint64_t from) const;
  bool IsOwed(std::uint64_t offset) const { return NextOwed(offset) == offset; }
  bool HasLease(OrderingKey key) const {
    const auto first = by_key.lower_bound({key, 0});
    return first != by_key.end() && first->first == key;
  }
  // The first of the key's messages that are neither queued nor redriven.
  std::optional<std::uint64_t> HeadOf(OrderingKey key) const;
  // Whether the message was delivered behind another with its key, which is still owed.
  bool IsBehindAnother(std::uint64_t offset, OrderingKey key) const;
  // The next with its key after a message that has a lease, among those that have been reached.
  std::optional<std::uint64_t> NextBehind(std::uint64_t offset, OrderingKey key) const;
};

// Whether `next_offset` alone does not tell what it is owed, its queues aside.
bool HasBacklog(const Subscription& subscription);
// A record that leaves its queues as they are, for changes to be added to.
v1::records::QueuesChanged UnchangedQueues(const Subscription& subscription);

class Subscriptions {
 public:
  // Sorts by group, then topic, and serves as a page token.
  static std::string Key(absl::string_view group, absl::string_view topic);

  Subscription& Add(Subscription subscription);
  // Gives what it was.
  Subscription Remove(SubscriptionId id);
  const Subscription* Find(SubscriptionId id) const;
  const Subscription* Find(absl::string_view group, absl::string_view topic) const;
  Subscription& Get(SubscriptionId id);
  const Subscription& Get(SubscriptionId id) const { return by_id_.at(id); }
  std::vector<const Subscription*> OfGroup(absl::string_view group) const;
  // Apart from its own dead letters. Null if it reads nothing else.
  const Subscription* FirstOfGroup(absl::string_view group) const;
  // Changes every id by exclusive or with `salt`.
  void ChangeIds(std::uint64_t salt);

  void SetLease(Subscription& subscription, std::uint64_t offset, Lease lease);
  // A message that has just been reached stays owed: available, or behind those with its key.
  void PassOver(Subscription& subscription, std::uint64_t offset, OrderingKey key);
  // The same for one that comes back. It goes ahead of those of its key that were never delivered.
  // Gives the offset that it has overtaken, if any.
  std::optional<std::uint64_t> Requeue(Subscription& subscription, std::uint64_t offset,
                                       OrderingKey key);
  // The message is owed no more, which frees the next one with its key. Gives that one.
  std::optional<std::uint64_t> Finish(Subscription& subscription, std::uint64_t offset);
  // Moves `next_offset` on, and gives what it was.
  std::uint64_t Advance(Subscription& subscription, std::uint64_t next_offset);
  // A message that has not been reached is owed no more.
  void ExpireAhead(Subscription& subscription, std::uint64_t offset);
  // Drops from the front of the key's queue what is queued no more.
  static void TrimKeyQueue(Subscription& subscription, OrderingKey key);
  // From a checkpoint.
  void SetWaiting(Subscription& subscription, OffsetSet passed, OffsetSet queued,
                  RunSet expired_ahead);

  // Gives it at least this many.
  void AddQueues(Subscription& subscription, std::size_t count);

  void AddFilter(Subscription& subscription, const v1::FilterInfo& filter);
  void ForgetFilter(Subscription& subscription, std::size_t rank);

  std::size_t total_unacked() const { return total_unacked_; }
  std::size_t total_waiting_bytes() const { return total_waiting_bytes_; }
  std::size_t total_queues() const { return total_queues_; }
  std::size_t total_filter_bytes() const { return total_filter_bytes_; }
  const absl::btree_map<std::string, const Subscription*>& by_key() const { return by_key_; }

 private:
  // Keeps the totals true of a change to the subscription's messages.
  void Change(Subscription& subscription, const auto& change);

  absl::node_hash_map<SubscriptionId, Subscription> by_id_;
  absl::btree_map<std::string, const Subscription*> by_key_;
  std::size_t total_unacked_ = 0;
  std::size_t total_waiting_bytes_ = 0;
  std::size_t total_filter_bytes_ = 0;
  std::size_t total_queues_ = 0;
};

}  // namespace escrow::core
