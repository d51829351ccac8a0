// A topic's queues, as views of its one sequence. The index is read a page at a time and sorted by
// queue once for all of them, so a message costs the same however many queues there are.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "broker/core/delivery/read.h"

namespace escrow::core {

class QueueViews {
 public:
  QueueViews(const State& state, History& history) : state_(state), history_(history) {}

  // Takes the queue's entries from `offset` on that fit the budget, and moves `offset` past all
  // that it has looked at. It may stop early in a queue that has few of the topic's messages.
  Refusal Take(const Topic& topic, std::uint32_t queue, ReplyBudget budget,
               absl::FunctionRef<bool(const TopicEntry&)> leaves_out, std::uint64_t& offset,
               std::vector<TopicEntry>& taken);
  // The queue's messages in [from, to), apart from the expired ones. Of a long range it counts the
  // first part and estimates the rest.
  Refusal Count(const Topic& topic, std::uint32_t queue, std::uint64_t from, std::uint64_t to,
                const RunSet& expired, std::uint64_t& count);
  // The queues that have got messages from this offset on.
  Refusal FindGrown(const Topic& topic, std::uint64_t from, absl::btree_set<std::uint32_t>& queues);

  static constexpr std::uint64_t kOffsetsPerPage = 1024;

 private:
  using PageId = std::pair<TopicId, std::uint64_t>;
  struct Page {
    // It has all entries before this.
    std::uint64_t until = 0;
    absl::flat_hash_map<std::uint32_t, std::vector<TopicEntry>> by_queue;
    std::array<std::uint16_t, kOffsetsPerPage> queue_of_offset{};
  };

  // Gives the page of this offset, until the next call.
  Refusal Load(const Topic& topic, std::uint64_t from, const Page*& loaded);
  // Gives the queue's entries from `from` to the end of that offset's page, until the next call.
  Refusal Read(const Topic& topic, std::uint32_t queue, std::uint64_t from,
               std::span<const TopicEntry>& entries);

  const State& state_;
  History& history_;

  // A cache, which holds only while retention has given up no more of the log.
  absl::flat_hash_map<PageId, Page> pages_;
  std::deque<PageId> oldest_first_;
  LogPosition floor_{};
};

inline std::uint32_t QueueOf(const Topic& topic, const TopicEntry& entry) {
  return topic.QueueOf(entry.queue, entry.key, entry.offset);
}

// Whether the group has neither acknowledged the message, by lease or by queue, nor lost it.
inline bool IsUnfinished(const Subscription& subscription, const TopicEntry& entry) {
  return subscription.IsOwed(entry.offset) &&
         (!subscription.by_queue ||
          entry.offset >= subscription.ProgressOf(QueueOf(*subscription.topic, entry)).offset);
}

Refusal ValidateQueue(const Topic& topic, std::uint32_t queue);

}  // namespace escrow::core
