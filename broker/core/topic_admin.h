// What operators see of topics and consumer groups, and the making of a topic.
#pragma once

#include "broker/core/context.h"
#include "broker/core/polling.h"

namespace escrow::core {

void DescribeTopic(const Topic& topic, v1::TopicInfo& info);

Refusal CreateTopic(Context& context, const v1::CreateTopicRequest& request, Call& call);
Refusal ListTopics(Context& context, const v1::ListTopicsRequest& request, Call& call);
Refusal GetTopic(Context& context, const Polling& polling, const v1::GetTopicRequest& request,
                 Call& call);
Refusal ListGroups(Context& context, const Polling& polling, const v1::ListGroupsRequest& request,
                   Call& call);

}  // namespace escrow::core
