#include "broker/core/admin/remove.h"

#include <iterator>

#include "broker/core/admin/topics.h"
#include "broker/core/base/validation.h"
#include "broker/core/delivery/read.h"

namespace escrow::core {
namespace {

// A prepared transaction has been promised that its commit acknowledges these messages.
Refusal CheckNoStagedAcks(const Subscription& subscription) {
  if (subscription.Count(Lease::Phase::kStaged) == 0) {
    return kAccepted;
  }
  return Refuse(v1::Error::IN_USE, "an undecided transaction has staged acks of consumer group ",
                subscription.group, " on topic ", subscription.topic->name,
                "; pause the group, and wait for that or settle it");
}

// Adds up their lags.
Refusal CheckRemovable(const State& state, const std::vector<SubscriptionId>& ids,
                       bool discard_owed, std::uint64_t& owed) {
  for (const SubscriptionId id : ids) {
    const Subscription& subscription = state.subscriptions.Get(id);
    ESCROW_RETURN_IF_REFUSED(CheckNoStagedAcks(subscription));
    if (subscription.lag() > 0 && !discard_owed) {
      return Refuse(v1::Error::IN_USE, "consumer group ", subscription.group,
                    " has not acknowledged ", subscription.lag(), " messages of topic ",
                    subscription.topic->name, "; consume them, or give --discard-owed");
    }
    owed += subscription.lag();
  }
  return kAccepted;
}

}  // namespace

Refusal DeleteTopic(const State& state, Writer& writer, Reaper& reaper,
                    const v1::DeleteTopicRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateTopicToRead(request.name()));
  const Topic* topic = state.topics.Find(request.name());
  if (topic == nullptr) return RefuseUnknownTopic(request.name());
  if (topic->pending_halves + topic->held > 0) {
    return Refuse(v1::Error::IN_USE, "topic ", topic->name, " awaits ", topic->pending_halves,
                  " undecided and ", topic->held,
                  " delayed or held-back messages; settle or recall those first");
  }
  const std::vector<SubscriptionId> readers = topic->subscriptions;
  std::uint64_t owed = 0;
  ESCROW_RETURN_IF_REFUSED(CheckRemovable(state, readers, request.discard_owed(), owed));
  v1::DeleteTopicResponse& response = *call.reply.mutable_delete_topic();
  DescribeTopic(*topic, *response.mutable_topic());
  response.set_groups(static_cast<std::uint32_t>(readers.size()));
  response.set_discarded(owed);

  for (const SubscriptionId id : readers) reaper.Unsubscribe(id);
  records::Record record;
  record.mutable_topic_deleted()->set_id(Raw(topic->id));
  writer.Write(record);
  return kAccepted;
}

Refusal DeleteGroup(const State& state, Writer& writer, Reaper& reaper,
                    const v1::DeleteGroupRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateName("consumer group", request.group()));
  std::vector<SubscriptionId> ids;
  for (const Subscription* subscription : state.subscriptions.OfGroup(request.group())) {
    if (request.topic().empty() || request.topic() == subscription->topic->name) {
      ids.push_back(subscription->id);
    }
  }
  const bool drops_settings =
      request.topic().empty() && state.group_settings.contains(request.group());
  if (ids.empty() && !drops_settings) return RefuseUnknownGroup(request.group(), request.topic());
  std::uint64_t owed = 0;
  ESCROW_RETURN_IF_REFUSED(CheckRemovable(state, ids, request.discard_owed(), owed));
  call.reply.mutable_delete_group()->set_topics(static_cast<std::uint32_t>(ids.size()));
  call.reply.mutable_delete_group()->set_discarded(owed);

  for (const SubscriptionId id : ids) {
    // A temporary group's dead letters may have gone with its last topic.
    if (state.subscriptions.Find(id) != nullptr) reaper.Unsubscribe(id);
  }
  if (drops_settings) {
    records::Record record;
    record.mutable_group_configured()->set_group(request.group());
    writer.Write(record);
  }
  return kAccepted;
}

Refusal SeekGroup(const State& state, Writer& writer, History& history, LongPolls& polls,
                  const v1::SeekGroupRequest& request, Call& call) {
  const Subscription* subscription = state.subscriptions.Find(request.group(), request.topic());
  if (subscription == nullptr) return RefuseUnknownGroup(request.group(), request.topic());
  ESCROW_RETURN_IF_REFUSED(CheckNoStagedAcks(*subscription));
  std::uint64_t offset = 0;
  ESCROW_RETURN_IF_REFUSED(ResolveStart(history, *subscription->topic, request.to(), offset));
  v1::SeekGroupResponse& response = *call.reply.mutable_seek_group();
  response.set_offset(offset);
  response.set_lag_before(subscription->lag());
  response.set_lag_after(subscription->topic->next_offset - offset +
                         std::ranges::distance(subscription->redriven()) +
                         subscription->awaiting_retry());
  if (request.dry_run()) return kAccepted;
  // A new subscription has a new id, so that no earlier receipt can acknowledge anything in it.
  polls.EndWaits(subscription->id);
  writer.AddSubscription(
      request.group(), request.topic(), offset,
      {.replaces = subscription->id, .by_queue = subscription->by_queue, .seeks = true});
  return kAccepted;
}

}  // namespace escrow::core
