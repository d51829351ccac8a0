#include "broker/core/delivery/read.h"

#include <algorithm>

#include "broker/core/base/validation.h"
#include "broker/core/delivery/expiry.h"

namespace escrow::core {
namespace {

Refusal FindByTime(History& history, const Topic& topic, std::int64_t at_ms,
                   std::uint64_t& offset) {
  offset = topic.first_offset;
  for (std::uint64_t end = topic.next_offset; offset < end;) {
    const std::uint64_t middle = offset + ((end - offset) / 2);
    const auto entries = history.ReadTopic(topic, middle, end, 1);
    if (!entries.ok()) return RefuseUnreadable(entries.status());
    if (!entries->empty() &&
        history.TimeOf(entries->front().released_in, entries->front().released_at_ms) < at_ms) {
      offset = entries->front().offset + 1;
    } else {
      end = middle;
    }
  }
  return kAccepted;
}

// As TakeEntries(), of those that the group may still get.
Refusal TakeUnacked(const State& state, History& history, const Moment& now,
                    const v1::ReadRequest& request, ReplyBudget& budget, std::uint64_t& offset,
                    std::vector<TopicEntry>& taken) {
  const Subscription* subscription = state.subscriptions.Find(request.owed_to(), request.topic());
  if (subscription == nullptr) return RefuseUnknownGroup(request.owed_to(), request.topic());
  std::vector<std::uint64_t> offsets;
  for (offset = subscription->NextOwed(offset);
       offset < subscription->next_offset && offsets.size() < budget.messages_left();
       offset = subscription->NextOwed(offset + 1)) {
    offsets.push_back(offset);
  }
  std::vector<OwedEntry> entries;
  ESCROW_RETURN_IF_REFUSED(FindOwed(state, history, *subscription, offsets, entries));
  for (const OwedEntry& owed : entries) {
    if (!budget.Take(owed.entry.item)) {
      offset = owed.offset;
      break;
    }
    taken.push_back(owed.entry);
  }
  ESCROW_RETURN_IF_REFUSED(TakeEntries(history, *subscription->topic, budget, offset, taken));
  std::erase_if(taken, [&](const TopicEntry& entry) {
    return HasExpiredFor(*subscription, entry, now.wall_ms);
  });
  return kAccepted;
}

// How many of the first offsets rise, and lie so close that one read of the index is best.
std::size_t CountNear(std::span<const std::uint64_t> offsets) {
  constexpr std::uint64_t kNear = 256;
  std::size_t count = 1;
  while (count < offsets.size() && offsets[count] > offsets[count - 1] &&
         offsets[count] - offsets[0] < kNear) {
    ++count;
  }
  return count;
}

}  // namespace

ReplyBudget::ReplyBudget(std::uint32_t max_messages, std::uint32_t max_bytes)
    : messages_left_(max_messages > 0 ? max_messages : limits::kDefaultPullMessages),
      bytes_left_(max_bytes > 0 ? max_bytes : limits::kDefaultPullBytes) {}

Refusal ReplyBudget::Validate(std::uint32_t max_messages, std::uint32_t max_bytes) {
  ESCROW_RETURN_IF_REFUSED(
      ValidateCount("the number of messages asked for", max_messages, limits::kPullMessages));
  return ValidateCount("the number of bytes asked for", max_bytes, limits::kPullBytes);
}

ReplyBudget ReplyBudget::AtMost(std::size_t messages) const {
  ReplyBudget less = *this;
  less.messages_left_ = std::min(messages_left_, messages);
  return less;
}

bool ReplyBudget::Take(Extent item) {
  if (!empty_ && item.size > bytes_left_) messages_left_ = 0;
  if (messages_left_ == 0) return false;
  empty_ = false;
  --messages_left_;
  bytes_left_ -= std::min<std::size_t>(item.size, bytes_left_);
  return true;
}

Refusal ResolveStart(History& history, const Topic& topic, const v1::Start& start,
                     std::uint64_t& offset) {
  if (start.has_released_at_ms()) return FindByTime(history, topic, start.released_at_ms(), offset);
  if (start.offset() > topic.next_offset) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "offset ", start.offset(),
                  " is past the end of topic ", topic.name, "; use at most ", topic.next_offset);
  }
  offset = start.end() ? topic.next_offset : std::max(start.offset(), topic.first_offset);
  return kAccepted;
}

Refusal TakeEntries(History& history, const Topic& topic, ReplyBudget& budget,
                    std::uint64_t& offset, std::vector<TopicEntry>& taken) {
  const std::size_t limit = budget.messages_left();
  if (limit == 0 || offset == topic.next_offset) return kAccepted;
  const auto entries = history.ReadTopic(topic, offset, topic.next_offset, limit);
  if (!entries.ok()) return RefuseUnreadable(entries.status());
  for (const TopicEntry& entry : *entries) {
    if (!budget.Take(entry.item)) return kAccepted;
    taken.push_back(entry);
    offset = entry.offset + 1;
  }
  if (entries->size() < limit) offset = topic.next_offset;
  return kAccepted;
}

Refusal FindOwed(const State& state, History& history, const Subscription& subscription,
                 std::span<const std::uint64_t> offsets, std::vector<OwedEntry>& found) {
  while (!offsets.empty()) {
    const auto near = offsets.first(CountNear(offsets));
    offsets = offsets.subspan(near.size());
    const bool redriven = IsRedriven(near.front());
    const Topic& topic = redriven ? state.topics.Get(kRedriveTopic) : *subscription.topic;
    const std::uint64_t first = near.front() & ~kRedrivenBit;
    const std::size_t count = near.back() - near.front() + 1;
    const auto entries = history.ReadTopic(topic, first, first + count, count);
    if (!entries.ok()) return RefuseUnreadable(entries.status());
    for (const std::uint64_t offset : near) {
      const std::uint64_t on_topic = offset & ~kRedrivenBit;
      const auto entry = std::ranges::lower_bound(*entries, on_topic, {}, &TopicEntry::offset);
      if (entry == entries->end() || entry->offset != on_topic) {
        return Refuse(v1::Error::DAMAGED, "the index lacks offset ", on_topic, " of topic ",
                      topic.name, "; stop the broker and delete its index directory");
      }
      found.push_back({offset, redriven ? TopicEntry{entry->origin_offset, entry->item,
                                                     entry->released_at_ms, entry->released_in}
                                        : *entry});
    }
  }
  return kAccepted;
}

v1::Delivery& AddDelivery(const Topics& topics, const TopicEntry& entry,
                          google::protobuf::RepeatedPtrField<v1::Delivery>& deliveries,
                          Call& call) {
  call.to_load.push_back(entry.item);
  v1::Delivery& delivery = *deliveries.Add();
  delivery.set_offset(entry.offset);
  delivery.set_released_at_ms(entry.released_at_ms);
  delivery.set_expires_at_ms(entry.expires_at_ms);
  if (entry.origin_topic != TopicId{}) {
    delivery.mutable_dead_letter_of()->set_topic(topics.NameOf(entry.origin_topic));
    delivery.mutable_dead_letter_of()->set_offset(entry.origin_offset);
  }
  return delivery;
}

Refusal Read(const State& state, History& history, const Moment& now, const Sessions& sessions,
             const v1::ReadRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateTopicToRead(request.topic()));
  ESCROW_RETURN_IF_REFUSED(ReplyBudget::Validate(request.max_messages(), request.max_bytes()));
  ESCROW_RETURN_IF_REFUSED(Filter::Parse(request.filter(), call.filter));
  ESCROW_RETURN_IF_REFUSED(sessions.CheckNotCongested(call.session));
  const Topic* topic = state.topics.Find(request.topic());
  if (topic == nullptr || state.HasEnded(*topic)) return RefuseUnknownTopic(request.topic());
  std::uint64_t offset = 0;
  ESCROW_RETURN_IF_REFUSED(ResolveStart(history, *topic, request.start(), offset));

  ReplyBudget budget(request.max_messages(), request.max_bytes());
  std::vector<TopicEntry> entries;
  ESCROW_RETURN_IF_REFUSED(
      request.owed_to().empty()
          ? TakeEntries(history, *topic, budget, offset, entries)
          : TakeUnacked(state, history, now, request, budget, offset, entries));
  v1::ReadResponse& response = *call.reply.mutable_read();
  for (const TopicEntry& entry : entries) {
    AddDelivery(state.topics, entry, *response.mutable_deliveries(), call);
  }
  response.set_next_offset(offset);
  response.set_end_offset(topic->next_offset);
  return kAccepted;
}

Refusal ReadHiddenTopic(const State& state, History& history, const Sessions& sessions,
                        const v1::ReadHiddenTopicRequest& request, Call& call) {
  const Topic* topic = state.topics.Find(request.topic());
  if (topic == nullptr || (topic->id != kHalfTopic && topic->id != kOpTopic)) {
    return Refuse(v1::Error::INVALID_ARGUMENT, Quote(request.topic()),
                  " is not a hidden topic; those are ", kHalfTopicName, " and ", kOpTopicName);
  }
  ESCROW_RETURN_IF_REFUSED(ReplyBudget::Validate(request.max_entries(), 0));
  ESCROW_RETURN_IF_REFUSED(sessions.CheckNotCongested(call.session));
  v1::Start start;
  start.set_offset(request.offset());
  std::uint64_t offset = 0;
  ESCROW_RETURN_IF_REFUSED(ResolveStart(history, *topic, start, offset));

  ReplyBudget budget(request.max_entries(), 0);
  std::vector<TopicEntry> entries;
  ESCROW_RETURN_IF_REFUSED(TakeEntries(history, *topic, budget, offset, entries));
  v1::ReadHiddenTopicResponse& response = *call.reply.mutable_read_hidden_topic();
  for (const TopicEntry& entry : entries) {
    call.to_load.push_back(entry.item);
    v1::ReadHiddenTopicResponse::Entry& shown = *response.add_entries();
    shown.set_offset(entry.offset);
    if (topic->id == kOpTopic) shown.mutable_op();
  }
  response.set_next_offset(offset);
  response.set_end_offset(topic->next_offset);
  return kAccepted;
}

}  // namespace escrow::core
