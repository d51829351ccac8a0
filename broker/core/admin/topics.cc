#include "broker/core/admin/topics.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "broker/core/admin/groups.h"
#include "broker/core/attachments/describe.h"
#include "broker/core/base/validation.h"

namespace escrow::core {

void DescribeTopic(const Topic& topic, v1::TopicInfo& info) {
  info.set_name(topic.name);
  info.set_messages(topic.next_offset);
  info.set_first_offset(topic.first_offset);
  info.set_pending(topic.pending_halves);
  info.set_held(topic.held);
  info.set_created_at_ms(topic.created_at_ms);
  info.set_hidden(topic.hidden());
  info.set_temporary(topic.is_temporary());
  info.set_queues(topic.queues);
  info.set_read_queues(topic.read_queues);
}

Refusal TopicAdmin::CreateTopic(const v1::CreateTopicRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateTopicName(request.name()));
  if (IsTemporaryName(request.name())) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "topic ", request.name(),
                  " is reserved: only its consumer makes a temporary topic; choose another name");
  }
  ESCROW_RETURN_IF_REFUSED(
      ValidateCount("the number of queues", request.queues(), limits::kQueues));
  const bool is_new = state_.topics.Find(request.name()) == nullptr;
  if (is_new) ESCROW_RETURN_IF_REFUSED(admission_.CheckRoomForTopics(1));
  const Topic& topic = writer_.FindOrCreateTopic(request.name());
  if (request.queues() != 0 && request.queues() != topic.queues) {
    std::size_t added = 0;
    for (const SubscriptionId id : topic.subscriptions) {
      const Subscription& reader = state_.subscriptions.Get(id);
      if (reader.by_queue && request.queues() > reader.queues.size())
        added += request.queues() - reader.queues.size();
    }
    ESCROW_RETURN_IF_REFUSED(admission_.CheckRoomForQueues(added));
    records::Record record;
    record.mutable_queues_set()->set_topic(Raw(topic.id));
    record.mutable_queues_set()->set_queues(request.queues());
    writer_.Write(record);
  }
  call.reply.mutable_create_topic()->set_created(is_new);
  return kAccepted;
}

Refusal TopicAdmin::ListTopics(const v1::ListTopicsRequest& request, Call& call) {
  int page_size = 0;
  ESCROW_RETURN_IF_REFUSED(ParsePageSize(request.page_size(), page_size));
  v1::ListTopicsResponse& response = *call.reply.mutable_list_topics();
  const auto& all = state_.topics.by_name();
  for (auto next = all.lower_bound(request.page_token()); next != all.end(); ++next) {
    if (next->second->hidden() && !request.include_hidden()) continue;
    if (next->second->id == kRedriveTopic) continue;
    if (!call.MayList(next->first, "")) continue;
    if (response.topics_size() == page_size) {
      response.set_next_page_token(next->first);
      break;
    }
    v1::TopicInfo& info = *response.add_topics();
    DescribeTopic(*next->second, info);
    DescribeOwner(state_, timers_, now_, info);
  }
  return kAccepted;
}

Refusal TopicAdmin::GetTopic(const v1::GetTopicRequest& request, Call& call) {
  const Topic* topic = state_.topics.Find(request.name());
  if (topic == nullptr || topic->id == kRedriveTopic) return RefuseUnknownTopic(request.name());
  v1::GetTopicResponse& response = *call.reply.mutable_get_topic();
  response.set_listed_at_ms(now_.wall_ms);
  DescribeTopic(*topic, *response.mutable_topic());
  // Those who send to it may ask too.
  if (call.MayList(topic->name, ""))
    DescribeOwner(state_, timers_, now_, *response.mutable_topic());
  for (const SubscriptionId id : topic->subscriptions) {
    if (response.groups_size() == limits::kPageSize) break;
    v1::GroupInfo& info = *response.add_groups();
    DescribeSubscription(state_.subscriptions.Get(id), info);
    // Those of a thousand groups might not fit in a reply.
    info.clear_filters();
  }
  std::sort(response.mutable_groups()->begin(), response.mutable_groups()->end(),
            [](const auto& a, const auto& b) { return a.group() < b.group(); });
  return kAccepted;
}

Refusal TopicAdmin::ListGroups(const v1::ListGroupsRequest& request, Call& call) {
  int page_size = 0;
  ESCROW_RETURN_IF_REFUSED(ParsePageSize(request.page_size(), page_size));
  const std::string prefix = request.group().empty() ? "" : Subscriptions::Key(request.group(), "");
  v1::ListGroupsResponse& response = *call.reply.mutable_list_groups();
  response.set_listed_at_ms(now_.wall_ms);
  const auto& all = state_.subscriptions.by_key();
  std::size_t bytes = 0;
  for (auto next = all.lower_bound(std::max(prefix, request.page_token()));
       next != all.end() && absl::StartsWith(next->first, prefix); ++next) {
    if (!call.MayList(next->second->topic->name, next->second->group)) continue;
    if (response.groups_size() == page_size || bytes >= limits::kShownBytes) {
      response.set_next_page_token(next->first);
      break;
    }
    v1::GroupInfo& info = *response.add_groups();
    DescribeSubscription(*next->second, info);
    bytes += info.ByteSizeLong();
  }
  if (response.groups().empty() && !prefix.empty() && request.page_token().empty()) {
    return RefuseUnknownGroup(request.group(), "");
  }
  return kAccepted;
}

void TopicAdmin::DescribeSubscription(const Subscription& subscription, v1::GroupInfo& info) const {
  using Phase = Lease::Phase;
  info.set_group(subscription.group);
  info.set_topic(subscription.topic->name);
  info.set_lag(subscription.lag());
  info.set_oldest_unacked_at_ms(backlogs_.OwedSince(subscription));
  info.set_next_offset(subscription.next_offset);
  const SubscriptionTimers& timers = timers_.delivery.Of(subscription);
  info.set_leased(subscription.Count(Phase::kLeased) + subscription.Count(Phase::kStaged) +
                  timers.revived);
  info.set_expired(subscription.expired);
  info.set_ttl_expired(subscription.ttl_expired);
  *info.mutable_settings() = EffectiveSettings(state_, subscription.group);
  info.set_retrying(subscription.unacked() - info.leased() + subscription.awaiting_retry());
  info.set_queued(subscription.Count(Phase::kQueued) + subscription.queued.size());
  info.set_unclaimed(subscription.Count(Phase::kUnclaimed) + subscription.passed.size() +
                     timers.unclaimed_queues.size());
  info.set_skipped(subscription.skipped);
  info.mutable_filters()->Add(subscription.filters.begin(), subscription.filters.end());
  info.set_waiting_pulls(static_cast<std::uint32_t>(polls_.CountWaiting(subscription.id) +
                                                    queue_pulls_.CountWaiting(subscription)));
  info.set_by_queue(subscription.by_queue);
  info.set_temporary(subscription.lifetime.temporary());
  DescribeOwners(state_, timers_, now_, info);
  info.set_has_consumer(subscription.by_queue &&
                        (info.waiting_pulls() > 0 || timers.attended_until > now_.steady));
}

}  // namespace escrow::core
