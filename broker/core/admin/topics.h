// What operators see of topics and consumer groups, and the making of a topic.
#pragma once

#include "broker/core/admin/backlogs.h"
#include "broker/core/admission.h"
#include "broker/core/delivery/long_poll.h"
#include "broker/core/queues/pulls.h"
#include "broker/core/sessions.h"
#include "broker/core/writer.h"

namespace escrow::core {

void DescribeTopic(const Topic& topic, v1::TopicInfo& info);

class TopicAdmin {
 public:
  TopicAdmin(const State& state, Writer& writer, const Moment& now, const Timers& timers,
             const Admission& admission, const LongPolls& polls, const QueuePulls& queue_pulls,
             Backlogs& backlogs)
      : state_(state),
        writer_(writer),
        now_(now),
        timers_(timers),
        admission_(admission),
        polls_(polls),
        queue_pulls_(queue_pulls),
        backlogs_(backlogs) {}

  Refusal CreateTopic(const v1::CreateTopicRequest& request, Call& call);
  Refusal ListTopics(const v1::ListTopicsRequest& request, Call& call);
  Refusal GetTopic(const v1::GetTopicRequest& request, Call& call);
  Refusal ListGroups(const v1::ListGroupsRequest& request, Call& call);

 private:
  void DescribeSubscription(const Subscription& subscription, v1::GroupInfo& info) const;

  const State& state_;
  Writer& writer_;
  const Moment& now_;
  const Timers& timers_;
  const Admission& admission_;
  const LongPolls& polls_;
  const QueuePulls& queue_pulls_;
  Backlogs& backlogs_;
};

}  // namespace escrow::core
