#include "broker/core/dead_letters.h"

#include <algorithm>
#include <array>
#include <map>

#include "broker/core/handout.h"
#include "broker/core/reading.h"
#include "broker/core/validation.h"

namespace escrow::core {
namespace {

constexpr auto kDefaultDelaysMs = [] {
  auto delays = std::to_array<std::uint32_t>(
      {1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200});
  for (std::uint32_t& seconds : delays) seconds *= 1000;
  return delays;
}();

void SortOnce(std::vector<std::uint64_t>& offsets) {
  std::ranges::sort(offsets);
  offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
}

v1::Error RefuseTooManyUnacked(const Subscription& subscription) {
  return Refuse(v1::Error::LIMIT_REACHED, "consumer group ", subscription.group,
                " would have too many unacknowledged messages on topic ", subscription.topic->name,
                "; take the oldest dead letters first, and let its consumers catch up");
}

// Brings the offsets before `end` into `unacked`, where they can be acknowledged one by one.
Refusal Reach(Context& context, Subscription& graveyard, std::uint64_t end, std::size_t leaving) {
  if (end <= graveyard.next_offset) return kAccepted;
  const std::size_t room = RoomForLeases(context, graveyard) + leaving;
  const auto entries =
      context.history.ReadTopic(*graveyard.topic, graveyard.next_offset, end, room + 1);
  if (!entries.ok()) return RefuseUnreadable(entries.status());
  if (entries->size() > room) return RefuseTooManyUnacked(graveyard);
  records::Record record;
  records::Delivered& passed = *record.mutable_delivered();
  passed.set_subscription(Raw(graveyard.id));
  passed.set_next_offset(end);
  for (const TopicEntry& entry : *entries) {
    passed.add_offsets(entry.offset);
    passed.add_attempts(0);
  }
  context.Write(record);
  return kAccepted;
}

Refusal AddLetter(Context& context, const Subscription& graveyard, std::uint64_t offset,
                  std::map<SubscriptionId, std::size_t>& added, records::Redriven& redriven) {
  TopicEntry dead;
  ESCROW_RETURN_IF_REFUSED(FindEntry(context, *graveyard.topic, offset, dead));
  if (dead.origin_topic == TopicId{}) {
    return Refuse(v1::Error::DAMAGED, "dead letter ", offset,
                  " was lost in a repair of the log; discard it");
  }
  if (context.state.topics.Find(dead.origin_topic) == nullptr) {
    return Refuse(v1::Error::TOPIC_NOT_FOUND, "the topic of dead letter ", offset,
                  " has been deleted; discard it");
  }
  const Topic& topic = context.state.topics.Get(dead.origin_topic);
  const Subscription* home = context.state.subscriptions.Find(graveyard.group, topic.name);
  if (home == nullptr) return RefuseUnknownGroup(graveyard.group, topic.name);
  if (home->IsOwed(dead.origin_offset)) return kAccepted;
  if (++added[home->id] + home->unacked.size() > context.config.max_unacked_per_subscription) {
    return RefuseTooManyUnacked(*home);
  }
  const auto retained =
      context.history.ReadTopic(topic, dead.origin_offset, dead.origin_offset + 1, 1);
  if (!retained.ok()) return RefuseUnreadable(retained.status());
  records::Redriven::Letter& letter = *redriven.add_letters();
  letter.set_subscription(Raw(home->id));
  SetEntry(*letter.mutable_entry(), topic.id, dead.origin_offset,
           retained->empty() ? dead.item : Extent{});
  if (!retained->empty()) letter.mutable_entry()->set_key(Raw(retained->front().key));
  return kAccepted;
}

}  // namespace

RetryPolicy::RetryPolicy(const v1::GroupSettings& settings)
    : max_attempts(settings.has_max_attempts() ? settings.max_attempts()
                                               : limits::kDefaultAttempts),
      delays_ms(settings.back_off().delays_ms().data(), settings.back_off().delays_ms_size()) {
  if (delays_ms.empty()) delays_ms = kDefaultDelaysMs;
}

std::uint32_t RetryPolicy::DelayAfter(const Lease& lease) const {
  return delays_ms[std::clamp<std::size_t>(lease.tries(), 1, delays_ms.size()) - 1];
}

RetryPolicy PolicyOf(const State& state, const Subscription& subscription) {
  RetryPolicy policy(state.SettingsOf(subscription.group));
  if (subscription.topic->has_dead_letters()) policy.max_attempts = 0;
  return policy;
}

Refusal DeadLetter(Context& context, Subscription& subscription,
                   std::vector<std::uint64_t> offsets) {
  if (offsets.empty()) return kAccepted;
  SortOnce(offsets);
  std::vector<TopicEntry> entries(offsets.size());
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    ESCROW_RETURN_IF_REFUSED(FindEntry(context, *subscription.topic, offsets[i], entries[i]));
  }
  const std::string name = absl::StrCat(kDeadLetterPrefix, subscription.group);
  const Topic& graveyard = context.FindOrCreateTopic(name);
  if (context.state.subscriptions.Find(subscription.group, name) == nullptr) {
    context.AddSubscription(subscription.group, name, graveyard.next_offset);
  }
  records::Record record;
  records::DeadLettered& dead = *record.mutable_dead_lettered();
  dead.set_subscription(Raw(subscription.id));
  for (const TopicEntry& entry : entries) {
    const TopicEntry letter{.offset = graveyard.next_offset + dead.entries_size(),
                            .item = entry.item,
                            .origin_topic = subscription.topic->id,
                            .origin_offset = entry.offset};
    letter.SaveTo(*dead.add_entries(), graveyard.id);
  }
  context.Write(record);
  return kAccepted;
}

Refusal Redrive(Context& context, const v1::RedriveRequest& request, Call& call,
                std::vector<SubscriptionId>& changed) {
  ESCROW_RETURN_IF_REFUSED(ValidateName("consumer group", request.group()));
  ESCROW_RETURN_IF_REFUSED(
      ValidateCount("the number of offsets", request.offsets_size(), limits::kPullMessages));
  Subscription* graveyard = context.state.subscriptions.Find(
      request.group(), absl::StrCat(kDeadLetterPrefix, request.group()));
  if (graveyard == nullptr) {
    return Refuse(v1::Error::GROUP_NOT_FOUND, "consumer group ", request.group(),
                  " has never had a dead letter; check the name");
  }
  std::vector<std::uint64_t> offsets(request.offsets().begin(), request.offsets().end());
  SortOnce(offsets);
  std::erase_if(offsets,
                [&](std::uint64_t offset) { return offset >= graveyard->topic->next_offset; });
  call.reply.mutable_redrive();
  if (offsets.empty()) return kAccepted;
  ESCROW_RETURN_IF_REFUSED(Reach(context, *graveyard, offsets.back() + 1, offsets.size()));

  records::Record record;
  records::Redriven& redriven = *record.mutable_redriven();
  redriven.mutable_acked()->set_subscription(Raw(graveyard->id));
  std::map<SubscriptionId, std::size_t> added;
  for (const std::uint64_t offset : offsets) {
    const auto letter = graveyard->unacked.find(offset);
    if (letter == graveyard->unacked.end() || letter->second.staged) continue;
    redriven.mutable_acked()->add_offsets(offset);
    if (!request.discard())
      ESCROW_RETURN_IF_REFUSED(AddLetter(context, *graveyard, offset, added, redriven));
  }
  if (!redriven.acked().offsets().empty()) context.Write(record);
  for (const auto& [id, count] : added) changed.push_back(id);
  changed.push_back(graveyard->id);
  call.reply.mutable_redrive()->set_count(redriven.acked().offsets_size());
  return kAccepted;
}

}  // namespace escrow::core
