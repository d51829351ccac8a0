// The rules for reading a topic by offset or time, which change nothing.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "broker/core/sessions.h"
#include "broker/core/state/state.h"

namespace escrow::core {

// How much more fits in a reply. The first message always does.
class ReplyBudget {
 public:
  // Zero means the default.
  ReplyBudget(std::uint32_t max_messages, std::uint32_t max_bytes);
  static Refusal Validate(std::uint32_t max_messages, std::uint32_t max_bytes);

  ReplyBudget AtMost(std::size_t messages) const;
  // After its first no, there is no room for anything.
  bool Take(Extent item);
  std::size_t messages_left() const { return messages_left_; }

 private:
  std::size_t messages_left_;
  std::size_t bytes_left_;
  bool empty_ = true;
};

Refusal ResolveStart(History& history, const Topic& topic, const v1::Start& start,
                     std::uint64_t& offset);

// Takes the entries from `offset` on that fit the budget, and moves `offset` past them.
Refusal TakeEntries(History& history, const Topic& topic, ReplyBudget& budget,
                    std::uint64_t& offset, std::vector<TopicEntry>& taken);

// The bodies of those first messages that are shown with a check or to an operator.
template <typename Range, typename Projection>
std::vector<Extent> ShownBodies(const Range& messages, Projection body_of, std::size_t first = 0) {
  std::vector<Extent> shown;
  std::size_t bytes = 0;
  for (std::size_t part = first; std::cmp_less(part, messages.size()); ++part) {
    const Extent body = std::invoke(body_of, *std::next(messages.begin(), part));
    bytes += body.size;
    if (!shown.empty() && bytes > limits::kShownBytes) break;
    shown.push_back(body);
  }
  return shown;
}

struct OwedEntry {
  // As the subscription knows it.
  std::uint64_t offset = 0;
  // For a redriven message too, it has the offset on the subscription's topic.
  TopicEntry entry;
};

// For offsets that are owed, and therefore retained. It is quickest if they are sorted.
Refusal FindOwed(const State& state, History& history, const Subscription& subscription,
                 std::span<const std::uint64_t> offsets, std::vector<OwedEntry>& found);

// Adds the entry's delivery, and has its message loaded.
v1::Delivery& AddDelivery(const Topics& topics, const TopicEntry& entry,
                          google::protobuf::RepeatedPtrField<v1::Delivery>& deliveries, Call& call);

Refusal Read(const State& state, History& history, const Moment& now, const Sessions& sessions,
             const v1::ReadRequest& request, Call& call);
Refusal ReadHiddenTopic(const State& state, History& history, const Sessions& sessions,
                        const v1::ReadHiddenTopicRequest& request, Call& call);

}  // namespace escrow::core
