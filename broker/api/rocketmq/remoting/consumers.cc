#include "broker/api/rocketmq/remoting/consumers.h"

#include <glog/logging.h>

#include "broker/core/base/config.h"
#include "broker/core/base/validation.h"

namespace escrow::api::rocketmq::remoting {
namespace {

constexpr std::size_t kMaxConsumerGroups = 1024;
// Of a group or a subscription in memory, apart from its text.
constexpr std::size_t kBytesPerEntry = 192;
constexpr std::size_t kMaxGatheredTopics = 64;
constexpr core::Millis kTimeToGatherCommits = std::chrono::seconds(1);
constexpr core::Millis kPauseBeforeRejoin(200);

}  // namespace

core::Refusal Consumers::Update(std::map<std::string, ConsumerData> groups) {
  if (auto refusal =
          core::ValidateCount("the number of consumer groups", groups.size(), kMaxConsumerGroups)) {
    return refusal;
  }
  std::size_t bytes = 0;
  for (const auto& [group, data] : groups) {
    bytes += kBytesPerEntry + group.size();
    for (const auto& [topic, subscription] : data.subscriptions) {
      bytes += kBytesPerEntry + topic.size() + subscription.filter.ByteSizeLong();
    }
  }
  const bool fits = session_.Hold(bytes);
  if (!fits) groups.clear();
  for (const auto& [group, data] : groups_) {
    if (!groups.contains(group)) Leave(group);
  }
  for (const auto& [group, data] : groups) AnnounceFilters(group, data);
  groups_ = std::move(groups);
  asked_.clear();
  for (const auto& [group, data] : groups_) data.is_broadcast ? Leave(group) : Join(group);
  if (fits) return core::kAccepted;
  return core::Refuse(v1::Error::LIMIT_REACHED,
                      "the broker's memory for subscriptions is used up; raise --request-memory");
}

void Consumers::Remove(const std::string& group) {
  Leave(group);
  groups_.erase(group);
}

const ConsumerData* Consumers::Find(const std::string& group) const {
  const auto found = groups_.find(group);
  return found == groups_.end() ? nullptr : &found->second;
}

void Consumers::AskForHeartbeat(const std::string& group) {
  if (asked_.size() < kMaxConsumerGroups && asked_.insert(group).second) {
    session_.Notify(RequestCode::kMembersChanged, {{"consumerGroup", group}});
  }
}

void Consumers::AnnounceFilters(const std::string& group, const ConsumerData& data) {
  if (data.is_broadcast) return;
  for (const auto& [topic, subscription] : data.subscriptions) {
    // Consumers that pull by hand give "*" without a version, whatever they will pull with.
    if (subscription.version == 0 && subscription.filter.ByteSizeLong() == 0) continue;
    v1::Command command;
    v1::QueueOffsetsRequest& request = *command.mutable_queue_offsets();
    request.set_group(group);
    request.set_topic(topic);
    *request.mutable_filter() = subscription.filter;
    session_.Execute(command, [](v1::Reply& /*reply*/) {});
  }
}

void Consumers::Join(const std::string& group) {
  const std::string& client_id = session_.caller().client_id;
  const auto known = memberships_.find(group);
  if (known != memberships_.end() && known->second.second == client_id) return;
  Leave(group);
  memberships_[group] = {++joins_, client_id};
  Watch(group, joins_, /*known_version=*/0);
}

void Consumers::Leave(const std::string& group) {
  auto membership = memberships_.extract(group);
  if (membership.empty()) return;
  // Those who take over its queues are to find its offsets.
  FlushCommits();
  v1::Command command;
  command.mutable_join_group()->set_group(group);
  command.mutable_join_group()->set_client_id(std::move(membership.mapped().second));
  command.mutable_join_group()->set_leave(true);
  session_.Execute(command, [](v1::Reply& /*reply*/) {});
}

void Consumers::Watch(const std::string& group, std::uint64_t membership,
                      std::uint64_t known_version) {
  const auto is_current = [this, group, membership] {
    const auto known = memberships_.find(group);
    return known != memberships_.end() && known->second.first == membership &&
           !session_.has_input_ended();
  };
  if (!is_current()) return;
  v1::Command command;
  v1::JoinGroupRequest& join = *command.mutable_join_group();
  join.set_group(group);
  join.set_client_id(memberships_.at(group).second);
  join.set_known_version(known_version);
  join.set_wait_ms(core::ToMillis(core::limits::kPullWait));
  session_.Execute(command, [=, this](v1::Reply& reply) {
    if (!is_current()) return;
    if (reply.error().code() == v1::Error::RETRY_LATER) {
      return session_.After(kPauseBeforeRejoin, [=, this] { Watch(group, membership, 0); });
    }
    if (reply.has_error()) {
      LOG_EVERY_T(WARNING, 10) << "RocketMQ client " << session_.caller().DisplayName()
                               << " cannot join its group: " << reply.error().message();
      // Its next heartbeat tries again.
      return void(memberships_.erase(group));
    }
    const std::uint64_t version = reply.join_group().version();
    if (version != known_version) {
      session_.Notify(RequestCode::kMembersChanged, {{"consumerGroup", group}});
    }
    Watch(group, membership, version);
  });
}

void Consumers::CommitSoon(const GroupQueue& place, std::uint64_t offset) {
  auto& queues = commits_[{place.group, place.topic}];
  queues[place.queue] = offset;
  if (commits_.size() > kMaxGatheredTopics || queues.size() >= core::limits::kQueues) {
    return FlushCommits();
  }
  if (std::exchange(is_flush_due_, true)) return;
  session_.After(kTimeToGatherCommits, [this] {
    is_flush_due_ = false;
    FlushCommits();
  });
}

void Consumers::ForgetCommit(const GroupQueue& place) {
  const auto found = commits_.find({place.group, place.topic});
  if (found != commits_.end()) found->second.erase(place.queue);
}

// If one is refused, the client's next commit makes up for it.
void Consumers::FlushCommits() {
  for (const auto& [names, queues] : std::exchange(commits_, {})) {
    if (queues.empty()) continue;
    v1::Command command;
    v1::QueueOffsetsRequest& offsets = *command.mutable_queue_offsets();
    offsets.set_group(names.first);
    offsets.set_topic(names.second);
    offsets.mutable_commits()->insert(queues.begin(), queues.end());
    session_.Execute(command, [](v1::Reply& /*reply*/) {});
  }
}

}  // namespace escrow::api::rocketmq::remoting
