// When each lease and back-off ends, and what may therefore be delivered now.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "broker/core/state/subscriptions.h"
#include "broker/core/timers/deadline_queue.h"

namespace escrow::core {

// What a subscription may be handed while the disk is scarce; see delivery/rations.h.
struct Ration {
  std::uint64_t earned = 0;
  Deadline next_trial;
  // Since the last ack.
  Deadline first_trial = kNever;

  // Two for each, so that consumers that work soon have their full speed.
  void OnAcked(std::uint64_t messages) { *this = {.earned = earned + (2 * messages)}; }
};

struct LeaseTimer {
  enum class Listed : std::uint8_t { kNowhere, kByDeadline, kAvailable, kSuspect };

  // When its latest lease or back-off ends, or ended. Read it through DeliveryTimers::EndOf().
  Deadline until;
  // The stream that its lease ends with, if any. No session has the id 0.
  SessionId stream{};
  // Its place among those that may be delivered.
  std::uint64_t turn = 0;
  Listed listed = Listed::kNowhere;
  // Whether it counts towards these of its subscription.
  bool leased_exclusively = false;
  bool revived = false;
};

struct SubscriptionTimers {
  // Offsets by turn.
  using Turns = absl::btree_map<std::uint64_t, std::uint64_t>;

  // For each of Subscription::filters, when its latest pull ends at the latest.
  std::vector<Deadline> filters_used_until;
  std::optional<Deadline> filters_aged_at;
  Ration ration;
  // Who made its latest pull for a lease, since the broker's start.
  std::optional<ConnectionId> last_puller;
  // By queue, when its lock ends.
  absl::btree_map<std::uint32_t, Deadline> locked_until;
  // Of a group that reads by queue: until when its latest call shows that it has a consumer.
  Deadline attended_until;
  // The queues whose latest pull was refused, because their next message is for another filter.
  absl::btree_set<std::uint32_t> unclaimed_queues;
  // What its filters have skipped and its commits have yet to pass, for the counters.
  std::uint64_t skipped_uncommitted = 0;
  // When the exclusive leases stop holding up the next suspect, and one for its last attempt.
  Deadline next_suspect_at;
  Deadline next_last_attempt_at;
  // The sweep for expired messages has looked at the offsets before this one. These pages of them
  // have messages that it has to come back for, at this time of the wall clock.
  std::uint64_t swept_until = 0;
  absl::btree_set<std::pair<std::int64_t, std::uint64_t>> pages_to_sweep;

  // All the rest is kept by DeliveryTimers.
  absl::btree_map<std::uint64_t, LeaseTimer> leases;
  absl::btree_set<std::pair<Deadline, std::uint64_t>> by_deadline;
  // What may be delivered now.
  Turns available;
  Turns suspects;
  std::uint64_t next_turn = 0;
  std::size_t leased_exclusively = 0;
  // Leases that have lapsed by the log, and have been renewed since.
  std::size_t revived = 0;
};

class DeliveryTimers {
 public:
  // Ends recovery. Renewals are not in the log, so every lease and lock runs anew from here. This
  // touches no lease: until now they were timed from kStart, which stands for this moment.
  void Start(Deadline now);
  bool has_started() const { return started_ != kStart; }
  // When a wait begins that a restart begins anew.
  Deadline NowOrStart(Deadline now) const { return has_started() ? now : kStart; }

  Deadline EndOf(const LeaseTimer& timer) const { return Resolve(timer.until); }
  // Of the leases and back-offs: the first `limit` that have ended, each with its offset, and when
  // the first one ends.
  std::vector<std::pair<Deadline, std::uint64_t>> FindEnded(const Subscription& subscription,
                                                            Deadline now, std::size_t limit) const;
  Deadline FirstEnd(const Subscription& subscription) const { return FirstEnd(Of(subscription)); }

  // For Apply().
  void Add(SubscriptionId id) { by_id_.try_emplace(id); }
  void Remove(SubscriptionId id);
  void ChangeIds(std::uint64_t salt);
  // A record has made, changed or ended the offset's lease. Without `until`, its time stays.
  void Track(const Subscription& subscription, std::uint64_t offset,
             std::optional<Deadline> until = std::nullopt);
  void OnGrown(const Topic& topic) {
    if (has_started() && !topic.subscriptions.empty()) grown_.insert(topic.id);
    if (watched_.contains(topic.id)) watched_grown_.insert(topic.id);
  }

  SubscriptionTimers& Of(const Subscription& subscription) { return by_id_.at(subscription.id); }
  const SubscriptionTimers& Of(const Subscription& subscription) const {
    return by_id_.at(subscription.id);
  }

  // Neither of these needs a record: a restart renews every lease, and a nack says when its
  // back-off ends.
  void Renew(const Subscription& subscription, std::uint64_t offset, Deadline until);
  void EndBackOff(const Subscription& subscription, std::uint64_t offset);

  // The lease is to end with the stream, unless it ends otherwise first.
  void Tie(SubscriptionId id, std::uint64_t offset, SessionId stream);
  // Gives the leases that were tied to it.
  std::vector<std::pair<SubscriptionId, std::uint64_t>> Untie(SessionId stream);

  // Notes that the subscription's waiting pulls may now get something.
  void Wake(SubscriptionId id) {
    if (has_started()) woken_.insert(id);
  }
  // With those whose topics have grown.
  absl::btree_set<SubscriptionId> TakeWoken(const Topics& topics);

  // The topic has got a message with a time of expiry.
  void OnExpiring(TopicId topic) { expiring_.insert(topic); }
  void OnDeleted(TopicId topic) { expiring_.erase(topic); }
  bool has_expiring() const { return !expiring_.empty(); }
  absl::btree_set<TopicId> TakeExpiring() { return std::exchange(expiring_, {}); }
  // When each subscription is next swept for expired messages.
  DeadlineQueue<SubscriptionId>& sweeps() { return sweeps_; }
  const DeadlineQueue<SubscriptionId>& sweeps() const { return sweeps_; }

  // For pulls that wait on a topic's queues.
  void Watch(TopicId topic, bool watch) {
    watch ? void(watched_.insert(topic)) : void(watched_.erase(topic));
  }
  absl::btree_set<TopicId> TakeWatchedGrown() { return std::exchange(watched_grown_, {}); }

  // Each subscription has one alarm, at the earliest time that has been asked for since it last
  // rang. That is no later than the end of any of its leases and back-offs.
  void SetAlarm(SubscriptionId id, Deadline at) {
    if (at < alarms_.Get(id)) alarms_.Set(id, at);
  }
  void ClearAlarm(SubscriptionId id) { alarms_.Set(id, kNever); }
  const DeadlineQueue<SubscriptionId>& alarms() const { return alarms_; }

 private:
  // Later than any real time.
  static constexpr Deadline kStart{Millis::max() / 2};

  Deadline Resolve(Deadline time) const {
    return time < kStart ? time : started_ + (time - kStart);
  }
  Deadline FirstEnd(const SubscriptionTimers& timers) const;
  void Untie(SubscriptionId id, std::uint64_t offset, LeaseTimer& timer);
  // `runs`: its timer has yet to end.
  void Relist(const Subscription& subscription, std::uint64_t offset, const Lease& lease, bool runs,
              std::optional<Deadline> until);

  Deadline started_ = kStart;
  absl::node_hash_map<SubscriptionId, SubscriptionTimers> by_id_;
  absl::btree_set<std::tuple<SessionId, SubscriptionId, std::uint64_t>> tied_;
  absl::btree_set<SubscriptionId> woken_;
  absl::btree_set<TopicId> grown_;
  absl::btree_set<TopicId> watched_;
  absl::btree_set<TopicId> watched_grown_;
  DeadlineQueue<SubscriptionId> alarms_;
  absl::btree_set<TopicId> expiring_;
  DeadlineQueue<SubscriptionId> sweeps_;
};

}  // namespace escrow::core
