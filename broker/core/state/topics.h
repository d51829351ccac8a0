// The topics, hidden ones included.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/strings/match.h"
#include "broker/core/base/config.h"
#include "broker/core/base/ids.h"

namespace escrow::core {

struct Topic {
  TopicId id{};
  std::string name;
  std::int64_t created_at_ms = 0;
  std::uint64_t first_offset = 0;
  // Every offset from here on is retained. Between `first_offset` and here, only some are.
  std::uint64_t gapless_from = 0;
  std::uint64_t next_offset = 0;
  // See v1::TopicInfo.
  std::uint32_t queues = limits::kDefaultQueues;
  std::uint32_t read_queues = limits::kDefaultQueues;
  // See records::QueuesSet.
  bool is_read_by_queue = false;
  absl::btree_set<std::string> retry_sources;
  // No message from this offset on has a time of expiry.
  std::uint64_t expiring_until = 0;

  // Derived.
  std::size_t pending_halves = 0;
  std::size_t held = 0;
  std::vector<SubscriptionId> subscriptions;
  // The longest few stretches of offsets, from first to end, that temporary groups had read when
  // they ended. No checkpoint has them, so after a restart retention may spare these again.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> read_by_ended;

  void NoteReadByEnded(std::uint64_t first, std::uint64_t end);
  // Whether no group reads the topic, and none is known to have read the message.
  bool IsUnread(std::uint64_t offset) const;

  bool hidden() const { return id == kHalfTopic || id == kOpTopic || id == kRedriveTopic; }
  bool is_temporary() const { return IsTemporaryName(name); }
  bool has_dead_letters() const { return absl::StartsWith(name, kDeadLetterPrefix); }
  bool has_retries() const { return absl::StartsWith(name, kRetryPrefix); }

  // These turn records::Entry::queue from what the sender asked for into what is stored at the
  // release, and that into the queue.
  std::uint32_t PickQueue(std::uint32_t asked, OrderingKey key, std::uint64_t offset) const {
    if (asked == 0 && queues == limits::kDefaultQueues) return 0;
    return 1 + static_cast<std::uint32_t>((asked > 0 ? asked - 1 : Spread(key, offset)) % queues);
  }
  std::uint32_t QueueOf(std::uint32_t stored, OrderingKey key, std::uint64_t offset) const {
    // What stands in for a message that a repair has lost may not name a queue of this topic.
    return (stored > 0 ? stored - 1
                       : static_cast<std::uint32_t>(Spread(key, offset) % limits::kDefaultQueues)) %
           read_queues;
  }
  static std::uint64_t Spread(OrderingKey key, std::uint64_t offset) {
    return key != OrderingKey::kNone ? Raw(key) / 2 : offset;
  }
};

struct DeletedTopic {
  TopicId id{};
  std::uint64_t next_offset = 0;
};

class Topics {
 public:
  Topics();

  // Replaces a topic with that id.
  Topic& Add(Topic topic);
  void Remove(TopicId id);
  // What a topic of this name would begin as. Consumers that read by queue keep their offsets when
  // a topic is deleted, so its successor gives none of those out again.
  Topic Draft(const std::string& name) const;
  const Topic* Find(absl::string_view name) const;
  Topic& Get(TopicId id);
  const Topic& Get(TopicId id) const { return by_id_.at(id); }
  // For ids from the history, whose topics may have been deleted since.
  const Topic* Find(TopicId id) const;
  std::string NameOf(TopicId id) const;

  // Notes that the topic now has an entry at `offset`.
  void Extend(TopicId id, std::uint64_t offset);

  std::size_t visible_count() const { return by_id_.size() - 3; }
  const absl::btree_map<std::string, const Topic*>& by_name() const { return by_name_; }

  TopicId next_id{Raw(kOpTopic) + 1};
  // By name, those that were read by queue and have no successor yet.
  absl::btree_map<std::string, DeletedTopic> deleted;

 private:
  absl::node_hash_map<TopicId, Topic> by_id_;
  absl::btree_map<std::string, const Topic*> by_name_;
};

}  // namespace escrow::core
