// Committed messages that are not released yet, and the queues in which ordered messages wait.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/node_hash_map.h"
#include "broker/core/state/half.h"

namespace escrow::core {

struct HeldMessage {
  MessageId id;
  Half half;
  // The producer group that sent it, or an empty name. Valid while the message is held.
  const std::string* group = nullptr;
};

// Messages are named by their offsets on the half topic.
class Held {
 public:
  struct Place {
    std::uint64_t half_offset = 0;
    TransactionId transaction;
  };

  void Add(MessageId id, const Half& half, const std::string& group);
  void Remove(std::uint64_t half_offset);

  HeldMessage* Find(std::uint64_t half_offset);
  const HeldMessage* Find(std::uint64_t half_offset) const;
  // The first `limit` of the transaction's, from this part on.
  std::vector<HeldMessage> FindFrom(MessageId first, std::size_t limit) const;
  const absl::btree_map<std::uint64_t, HeldMessage>& all() const { return by_offset_; }

  // A queue holds the pending halves and held messages of one key on one topic, oldest first.
  // These do nothing for a half that is not ordered.
  void JoinKeyQueue(const Half& half, TransactionId transaction);
  void LeaveKeyQueue(const Half& half);
  std::optional<Place> FirstOfKey(const Half& half) const;
  std::optional<Place> NextAhead(const Half& half) const;
  std::size_t CountBehind(const Half& half, std::size_t limit) const;

  // The wall time from which DueAt() gives something.
  std::optional<std::int64_t> NextDue() const;
  // The first `limit` messages that may be released now.
  std::vector<const HeldMessage*> DueAt(std::int64_t now_ms, std::size_t limit) const;

 private:
  using QueueKey = std::tuple<TopicId, OrderingKey, std::uint64_t>;
  using KeyQueues = absl::btree_map<QueueKey, TransactionId>;

  bool IsInQueueOf(KeyQueues::const_iterator place, const Half& half) const;

  absl::btree_map<std::uint64_t, HeldMessage> by_offset_;
  absl::btree_map<MessageId, std::uint64_t> by_id_;
  // An ordered message is here, with time 0, while it is the first of its key.
  absl::btree_set<std::pair<std::int64_t, std::uint64_t>> by_time_;
  KeyQueues key_queues_;
  // Keeps each name once, however many messages point to it.
  absl::node_hash_map<std::string, std::size_t> count_by_group_;
};

}  // namespace escrow::core
