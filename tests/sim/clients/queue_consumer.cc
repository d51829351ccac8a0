#include "tests/sim/clients/queue_consumer.h"

#include <vector>

namespace escrow::sim {

void QueueConsumer::OnStart() {
  // Under a new id it has to wait until its old locks have run out.
  if (id_.empty() || random().Percent(30)) id_ = absl::StrCat("consumer-", random().Next() % 10000);
  WatchMembers(0);
  for (const char* topic : {kTopics.front(), kRetryTopic}) CommitAndRebalance(topic);
}

void QueueConsumer::OnDeath() {
  members_.Clear();
  held_.clear();
}

void QueueConsumer::WatchMembers(std::uint64_t known_version) {
  v1::Command command;
  v1::JoinGroupRequest& join = *command.mutable_join_group();
  join.set_group(kQueueGroup);
  join.set_client_id(id_);
  join.set_known_version(known_version);
  join.set_wait_ms(20'000);
  Call(std::move(command), [this](const v1::Reply& reply) {
    if (!reply.has_error()) members_ = reply.join_group();
    After(random().UpTo(200ms), [this] { WatchMembers(members_.version()); });
  });
}

void QueueConsumer::CommitAndRebalance(const std::string& topic) {
  v1::Command command;
  v1::QueueOffsetsRequest& request = *command.mutable_queue_offsets();
  request.set_group(kQueueGroup);
  request.set_topic(topic);
  // One at a time, since the bytes of a larger map differ from run to run.
  std::vector<Held> own;
  for (const auto& [key, held] : held_) {
    if (held->topic == topic) own.push_back(held);
  }
  for (const Held& held : own) {
    if (Lapses()) continue;
    v1::Command commit = command;
    (*commit.mutable_queue_offsets()->mutable_commits())[held->queue] = held->offset;
    Call(std::move(commit));
  }
  if (world().scenario.filters && topic != kRetryTopic && own.empty())
    request.mutable_filter()->set_tags(world().takes_every_tag ? "*" : filter_);
  Call(std::move(command), [=, this](const v1::Reply& reply) {
    if (!reply.has_error()) Rebalance(topic, reply.queue_offsets());
    After(random().UpTo(world().stormy ? 1500ms : 5s), [=, this] { CommitAndRebalance(topic); });
  });
}

void QueueConsumer::Rebalance(const std::string& topic, const v1::QueueOffsetsResponse& committed) {
  const auto& ids = members_.client_ids();
  for (int queue = 0; queue < kMostQueues; ++queue) {
    if (queue >= committed.offsets_size() || ids.empty() || ids[queue % ids.size()] != id_) {
      Drop(topic, queue);
      continue;
    }
    Held& held = held_[{topic, queue}];
    const bool is_new = held == nullptr;
    if (is_new) held = std::make_shared<Holding>(topic, queue, committed.offsets(queue));
    if (world().scenario.locks_queues) {
      Lock(held, is_new);
    } else if (is_new) {
      Pull(held);
    }
  }
}

void QueueConsumer::Lock(const Held& held, bool is_new) {
  v1::Command command;
  v1::LockQueuesRequest& lock = *command.mutable_lock_queues();
  lock.set_group(kQueueGroup);
  lock.set_topic(held->topic);
  lock.set_client_id(id_);
  lock.add_queues(held->queue);
  Call(std::move(command), [=, this](const v1::Reply& reply) {
    if (held->is_dropped) return;
    if (reply.lock_queues().queues().empty()) return Drop(held->topic, held->queue);
    if (is_new) Pull(held);
  });
}

void QueueConsumer::Drop(const std::string& topic, std::uint32_t queue) {
  const auto dropped = held_.extract({topic, queue});
  if (dropped.empty()) return;
  world().Count("queue given up");
  dropped.mapped()->is_dropped = true;
  if (!world().scenario.locks_queues || Lapses()) return;
  v1::Command command;
  v1::LockQueuesRequest& unlock = *command.mutable_lock_queues();
  unlock.set_group(kQueueGroup);
  unlock.set_topic(topic);
  unlock.set_client_id(id_);
  unlock.add_queues(queue);
  unlock.set_unlock(true);
  Call(std::move(command));
}

void QueueConsumer::Pull(const Held& held) {
  if (held->is_dropped) return;
  v1::Command command;
  v1::PullQueueRequest& pull = *command.mutable_pull_queue();
  pull.set_group(kQueueGroup);
  pull.set_topic(held->topic);
  pull.set_queue(held->queue);
  pull.set_offset(held->offset);
  pull.set_max_messages(world().stormy ? random().OneOf({1, 4, 32}) : 32);
  pull.set_max_bytes(random().OneOf({0, 0, 2000}));
  pull.set_wait_ms(world().stormy ? random().OneOf({0, 1000, 5000}) : 15'000);
  if (world().scenario.filters && held->topic != kRetryTopic) {
    if (world().stormy && random().Percent(5)) filter_ = random().Among(kFilters);
    pull.mutable_filter()->set_tags(world().takes_every_tag ? "*" : filter_);
  }
  Call(std::move(command), [=, this](const v1::Reply& reply) {
    if (reply.has_error()) return After(1s, [=, this] { Pull(held); });
    if (world().stormy && !reply.pull_queue().deliveries().empty() && random().Percent(3))
      return After(0ms, [this] { Die(300ms); });
    Handle(held, reply.pull_queue(), 0);
  });
}

void QueueConsumer::Handle(const Held& held, const v1::PullQueueResponse& pulled, int rank) {
  for (; rank < pulled.deliveries_size(); ++rank) {
    held->offset = pulled.deliveries(rank).offset();
    if (!world().stormy || !random().Percent(world().scenario.rejections)) continue;
    const v1::Command back = SendBack(pulled, pulled.deliveries(rank));
    return Call(back, [=, this](const v1::Reply& reply) {
      if (random().Percent(15)) Call(back);
      reply.has_error() ? After(500ms, [=, this] { Pull(held); }) : Handle(held, pulled, rank + 1);
    });
  }
  held->offset = pulled.next_offset();
  After(random().UpTo(world().stormy ? 400ms : 20ms), [=, this] { Pull(held); });
}

v1::Command QueueConsumer::SendBack(const v1::PullQueueResponse& pulled,
                                    const v1::Delivery& delivery) {
  v1::Command command;
  v1::SendBackRequest& request = *command.mutable_send_back();
  request.set_group(kQueueGroup);
  request.set_max_retries(random().OneOf({0, 1, 1, 16}));
  request.set_dead_letter(random().Percent(10));
  if (random().Percent(80)) request.set_delay_ms(random().OneOf({0, 500}));
  const v1::StoredMessage& stored = delivery.stored();
  if (stored.retries() > 0 || stored.has_retry_of_offset() || random().Percent(80)) {
    request.mutable_place()->set_topic_id(pulled.topic_id());
    request.mutable_place()->set_offset(delivery.offset());
    return command;
  }
  v1::Message& copy = *request.mutable_copy()->mutable_message() = stored.message();
  (*copy.mutable_properties())[kCopyOf] = absl::StrCat(delivery.offset());
  return command;
}

}  // namespace escrow::sim
