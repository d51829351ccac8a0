#include "broker/core/retention/liveness.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "broker/core/delivery/dead_letters.h"
#include "common/status_macros.h"

namespace escrow::core {
namespace {

// About what a body adds to a Moved record, and a waiting one to the checkpoint that has to follow.
constexpr std::uint64_t kBytesPerMovedEntry = 64;
constexpr std::uint64_t kBytesPerCheckpointEntry = 64;

// The groups that a topic's messages are owed to.
class OwedGroups {
 public:
  OwedGroups(const State& state, const Topic& topic) : of_redriven_(topic.id == kRedriveTopic) {
    if (of_redriven_) {
      for (const auto& [key, subscription] : state.subscriptions.by_key()) {
        if (subscription->redriven().empty()) continue;
        all_.push_back({subscription->redriven().front().first & ~kRedrivenBit, subscription});
      }
    }
    for (const SubscriptionId id : topic.subscriptions) {
      const Subscription& subscription = state.subscriptions.Get(id);
      if (!state.LetsExpire(subscription))
        all_.push_back({subscription.NextOwed(0), &subscription});
    }
    std::ranges::stable_sort(all_, {}, &OwedGroup::first_owed);
  }

  // Of those that are owed the message, the one that is furthest behind.
  const Subscription* Find(std::uint64_t offset) const {
    for (const auto& [first_owed, subscription] : all_) {
      if (first_owed > offset) break;
      if (of_redriven_ ? subscription->leases.contains(RedrivenOffset(offset))
                       : subscription->IsOwed(offset)) {
        return subscription;
      }
    }
    return nullptr;
  }

 private:
  struct OwedGroup {
    std::uint64_t first_owed = 0;
    const Subscription* subscription = nullptr;
  };

  std::vector<OwedGroup> all_;
  bool of_redriven_;
};

void AddPendingHalves(const Transactions& transactions, std::span<const TopicEntry> halves,
                      Liveness& liveness) {
  if (halves.empty()) return;
  absl::flat_hash_map<const ProducerGroup*, std::uint64_t> owed;
  for (const auto& [serial, transaction] : transactions.by_serial()) {
    if (serial > halves.back().offset) break;
    for (const Half& half : transaction->halves) {
      if (half.half_offset < halves.front().offset) continue;
      const auto entry =
          std::ranges::lower_bound(halves, half.half_offset, {}, &TopicEntry::offset);
      if (entry == halves.end() || entry->offset != half.half_offset) continue;
      liveness.live.push_back({kHalfTopic, *entry, transaction->id});
      owed[transaction->group] += entry->item.size;
    }
  }
  for (const auto& [group, bytes] : owed) {
    liveness.owed_bytes["the undecided transactions of producer group " + group->name] = bytes;
  }
}

void AddHeld(const State& state, std::span<const TopicEntry> halves, Liveness& liveness) {
  if (state.held.all().empty()) return;
  std::map<TopicId, std::uint64_t> owed;
  for (const TopicEntry& entry : halves) {
    const HeldMessage* held = state.held.Find(entry.offset);
    if (held == nullptr) continue;
    liveness.live.push_back({kHalfTopic, entry});
    owed[held->half.topic] += entry.item.size;
  }
  for (const auto& [topic, bytes] : owed) {
    liveness
        .owed_bytes["the delayed and held-back messages of topic " + state.topics.Get(topic).name] =
        bytes;
  }
}

absl::StatusOr<std::uint64_t> FirstSurvivor(History& history, const Topic& topic,
                                            std::span<const std::uint64_t> expiring) {
  std::uint64_t first = topic.first_offset;
  for (const std::uint64_t offset : expiring) {
    if (offset != first) break;
    if (++first >= topic.gapless_from) continue;
    ESCROW_ASSIGN_OR_RETURN(const auto next, history.ReadTopic(topic, first, topic.next_offset, 1));
    first = next.empty() ? topic.next_offset : next.front().offset;
  }
  return first;
}

// How many of these offsets, none of them before the group's next, it has committed in their
// queues.
absl::StatusOr<std::uint64_t> CountCommitted(History& history, const Subscription& subscription,
                                             std::span<const std::uint64_t> offsets) {
  const Topic& topic = *subscription.topic;
  const std::uint64_t highest = subscription.highest_offset();
  std::uint64_t committed = 0;
  while (!offsets.empty() && offsets.front() < highest) {
    constexpr std::size_t kOffsetsPerRead = 1024;
    const std::uint64_t end = std::min(highest, offsets.front() + kOffsetsPerRead);
    ESCROW_ASSIGN_OR_RETURN(const auto entries,
                            history.ReadTopic(topic, offsets.front(), end, kOffsetsPerRead));
    committed += std::ranges::count_if(entries, [&](const TopicEntry& entry) {
      const std::uint32_t queue = topic.QueueOf(entry.queue, entry.key, entry.offset);
      return entry.offset < subscription.ProgressOf(queue).offset &&
             !subscription.expired_ahead.Contains(entry.offset) &&
             std::ranges::binary_search(offsets, entry.offset);
    });
    offsets = {std::ranges::lower_bound(offsets, end), offsets.end()};
  }
  return committed;
}

absl::Status AddLoss(History& history, const Subscription& subscription,
                     std::span<const std::uint64_t> expiring, records::Trimmed& trimmed) {
  records::Trimmed::Loss loss;
  const auto undelivered = std::ranges::lower_bound(expiring, subscription.next_offset);
  for (const std::uint64_t offset : std::span(expiring.begin(), undelivered)) {
    if (subscription.IsOwed(offset)) loss.add_unacked(offset);
  }
  loss.set_subscription(Raw(subscription.id));
  const std::span ahead(undelivered, expiring.end());
  ESCROW_ASSIGN_OR_RETURN(const auto committed, CountCommitted(history, subscription, ahead));
  const auto owed = std::ranges::count_if(
      ahead, [&](std::uint64_t offset) { return subscription.IsOwed(offset); });
  loss.set_count(loss.unacked_size() + owed - committed);
  if (loss.count() > 0) *trimmed.add_losses() = std::move(loss);
  return absl::OkStatus();
}

void AddRetrySources(const Topic& topic, std::vector<records::Record>& out) {
  for (const std::string& source : topic.retry_sources) {
    records::QueuesSet& set = *out.emplace_back().mutable_queues_set();
    set.set_topic(Raw(topic.id));
    set.set_retry_source(source);
  }
}

}  // namespace

absl::StatusOr<Liveness> RetentionRules::FindLiveness(const SegmentRange& range) {
  Liveness liveness;
  std::vector<TopicEntry> halves;
  absl::flat_hash_map<const Subscription*, std::uint64_t> owed;
  absl::flat_hash_map<const Topic*, std::uint64_t> unread_bytes;
  const Topic* topic = nullptr;
  std::optional<OwedGroups> owed_groups;
  std::vector<std::uint64_t>* expiring = nullptr;

  const auto visit = [&](TopicId id, const TopicEntry& entry) {
    if (topic == nullptr || topic->id != id) {
      topic = state_.topics.Find(id);
      if (topic == nullptr) return;  // It has been deleted.
      owed_groups.emplace(state_, *topic);
      expiring = &liveness.expiring[id];
    }
    if (id == kHalfTopic) halves.push_back(entry);
    const Subscription* owed_to = owed_groups->Find(entry.offset);
    const bool recent = !topic->hidden() && !entry.HasExpired(now_.wall_ms) &&
                        history_.AgeOf(entry.released_in, entry.released_at_ms) < range.young_for;
    const bool unread = recent && range.keep_unread && topic->IsUnread(entry.offset);
    const bool young = unread || (recent && entry.released_in >= range.young_from);
    if (unread) unread_bytes[topic] += entry.item.size;
    if (owed_to != nullptr) owed[owed_to] += entry.item.size;
    owed_to != nullptr || young ? liveness.live.push_back({id, entry})
                                : expiring->push_back(entry.offset);
  };
  ESCROW_RETURN_IF_ERROR(history_.VisitEntries(range.from, range.to, visit));
  AddPendingHalves(state_.transactions, halves, liveness);
  AddHeld(state_, halves, liveness);

  for (const auto& [subscription, bytes] : owed) {
    liveness.owed_bytes[absl::StrCat("consumer group ", subscription->group, " on topic ",
                                     subscription->topic->name)] = bytes;
  }
  for (const auto& [unread, bytes] : unread_bytes) {
    liveness.owed_bytes[absl::StrCat("topic ", unread->name, ", which no group has read")] = bytes;
  }
  for (const LiveBody& body : liveness.live) {
    liveness.live_bytes += body.entry.item.size + body.entry.death_bytes + kBytesPerMovedEntry +
                           (body.topic == kHalfTopic ? kBytesPerCheckpointEntry : 0);
  }
  std::ranges::stable_sort(liveness.live, {},
                           [](const LiveBody& body) { return body.entry.item.position; });
  return liveness;
}

bool RetentionRules::CanMove(const LiveBody& body) const {
  return body.topic != kHalfTopic || state_.transactions.Find(body.owner) != nullptr ||
         state_.held.all().contains(body.entry.offset);
}

void RetentionRules::RecordMoves(std::span<const LiveBody> bodies) {
  records::Record record;
  Failures failures(history_);
  for (const auto& [topic, entry, owner, message] : bodies) {
    records::Moved::Body& moved = *record.mutable_moved()->add_bodies();
    entry.SaveTo(*moved.mutable_entry(), topic);
    moved.set_numbered_in(ToInteger(entry.released_in));
    moved.set_numbered_at_ms(entry.released_at_ms);
    if (owner != TransactionId{}) SetId(*moved.mutable_owner(), owner);
    if (message) SetId(*moved.mutable_message(), *message);
    if (entry.death_bytes == 0) continue;
    if (auto death = failures.DeathOf({topic, entry.offset})) {
      *moved.mutable_entry()->mutable_death() = *std::move(death);
    }
  }
  if (record.has_moved()) writer_.Write(record);
}

absl::Status RetentionRules::Trim(LogPosition floor, const Liveness& liveness) {
  records::Record record;
  records::Trimmed& trimmed = *record.mutable_trimmed();
  trimmed.set_floor(ToInteger(floor));
  // A retry topic that is emptied forgets its sources, which its held copies still need.
  std::vector<records::Record> kept_sources;
  for (const auto& [id, expiring] : liveness.expiring) {
    const Topic& topic = state_.topics.Get(id);
    ESCROW_ASSIGN_OR_RETURN(const auto first, FirstSurvivor(history_, topic, expiring));
    records::Trimmed::Topic& left = *trimmed.add_topics();
    left.set_id(Raw(id));
    left.set_first_offset(first);
    left.set_gapless_from(std::max(topic.gapless_from, expiring.back() + 1));
    if (first == topic.next_offset && topic.held > 0) AddRetrySources(topic, kept_sources);
    for (const SubscriptionId subscription : topic.subscriptions) {
      const Subscription& reader = state_.subscriptions.Get(subscription);
      if (state_.LetsExpire(reader))
        ESCROW_RETURN_IF_ERROR(AddLoss(history_, reader, expiring, trimmed));
    }
  }
  writer_.Write(record);
  for (records::Record& source : kept_sources) writer_.Write(source);
  return absl::OkStatus();
}

}  // namespace escrow::core
