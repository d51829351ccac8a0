#include "broker/core/writer.h"

#include "broker/core/apply/apply.h"

namespace escrow::core {

void Writer::Write(records::Record& record) {
  record.set_at_ms(now_.wall_ms);
  ++records_written_;
  journal_.WriteRecord(record);
  Apply(record, now_, state_, timers_);
}

records::Op& Writer::StartOp(records::Record& record, TransactionId id,
                             const std::string& by) const {
  records::Op& op = *record.mutable_op();
  SetId(*op.mutable_id(), id);
  op.set_offset(state_.topics.Get(kOpTopic).next_offset);
  op.set_by(by);
  return op;
}

const Topic& Writer::FindOrCreateTopic(const std::string& name) {
  if (const Topic* topic = state_.topics.Find(name)) return *topic;
  const TopicId id = state_.topics.next_id;
  records::Record record;
  record.mutable_topic_created()->set_id(Raw(id));
  record.mutable_topic_created()->set_name(name);
  record.mutable_topic_created()->set_first_offset(state_.topics.Draft(name).first_offset);
  Write(record);
  return state_.topics.Get(id);
}

const Subscription& Writer::AddSubscription(const std::string& group, const std::string& topic,
                                            std::uint64_t next_offset, const Subscribing& how) {
  records::Record record;
  records::Subscribed& subscribed = *record.mutable_subscribed();
  subscribed.set_id(random_());
  subscribed.set_group(group);
  subscribed.set_topic(Raw(FindOrCreateTopic(topic).id));
  subscribed.set_next_offset(next_offset);
  subscribed.set_replaces(Raw(how.replaces));
  subscribed.set_by_queue(how.by_queue);
  if (how.lifetime) *subscribed.mutable_lifetime() = *how.lifetime;
  if (how.by_queue && how.seeks) subscribed.set_seeked_to(next_offset);
  Write(record);
  return state_.subscriptions.Get(SubscriptionId{subscribed.id()});
}

ProducerId Writer::IssueProducerId(const v1::RegisterRequest& request) {
  const ProducerId id{random_()};
  records::Record record;
  record.mutable_producer_registered()->set_id(Raw(id));
  record.mutable_producer_registered()->set_group(request.group());
  record.mutable_producer_registered()->set_transactional_id(request.transactional_id());
  Write(record);
  return id;
}

}  // namespace escrow::core
