// Heartbeats, a consumer group's members, and their locks on queues.
#include <memory>
#include <vector>

#include "broker/api/rocketmq/remoting/handlers/handlers.h"
#include "broker/api/rocketmq/remoting/wire/arguments.h"
#include "broker/core/base/validation.h"
#include "common/remoting/json_text.h"

namespace escrow::api::rocketmq::remoting {
namespace {

// Every client has this one, for sending messages back.
constexpr absl::string_view kInnerProducerGroup = "CLIENT_INNER_PRODUCER";
constexpr std::size_t kLongestProducerGroup = 255;
constexpr std::size_t kMaxTopicsPerLock = 1024;

}  // namespace

core::Refusal TakeHeartbeat(Request& request) {
  Heartbeat heartbeat;
  if (auto refusal = ParseHeartbeat(request.frame.body, heartbeat)) return refusal;
  request.producers.SetClientId(heartbeat.client_id);
  for (const std::string& group : heartbeat.producer_groups) {
    if (!group.empty() && group != kInnerProducerGroup && group.size() <= kLongestProducerGroup) {
      request.producers.Add(group);
    }
  }
  if (auto refusal = request.consumers.Update(std::move(heartbeat.consumers))) return refusal;
  request.session.ReplyOk(request.frame);
  return core::kAccepted;
}

core::Refusal Unregister(Request& request) {
  request.producers.Remove(request.frame.Field("producerGroup"));
  request.consumers.Remove(std::string(request.frame.Field("consumerGroup")));
  request.session.ReplyOk(request.frame);
  return core::kAccepted;
}

core::Refusal ListMembers(Request& request) {
  Arguments arguments(request.frame);
  const std::string group(arguments.Name("consumerGroup"));
  if (arguments.refusal()) return arguments.refusal();
  v1::Command command;
  command.mutable_join_group()->set_group(group);
  const bool is_to_find_none = request.consumers.AwaitsHeartbeat(group);
  request.Execute(command, [=](Session& session, const Header& header, v1::Reply& reply) {
    auto& ids = *reply.mutable_join_group()->mutable_client_ids();
    // A client ignores an empty list, and keeps its queues.
    if (ids.empty() && is_to_find_none) ids.Add("(no member yet)");
    session.ReplyOk(header, {}, absl::StrCat(R"({"consumerIdList":)", JsonArray(ids), "}"));
  });
  return core::kAccepted;
}

core::Refusal LockQueues(Request& request) {
  LockBody body;
  if (auto refusal = ParseLockBody(request.frame.body, body)) return refusal;
  if (auto refusal =
          core::ValidateCount("the number of topics", body.queues.size(), kMaxTopicsPerLock)) {
    return refusal;
  }
  struct Progress {
    std::size_t unanswered = 0;
    std::vector<std::string> locked;
    core::Refusal refusal;
  };
  const auto progress = std::make_shared<Progress>(Progress{body.queues.size() + 1});
  Session& session = request.session;
  // The client takes a queue that is not listed for lost, so one topic's refusal spares the others.
  const auto count_down = [progress, &session, header = Header(request.frame)] {
    if (--progress->unanswered > 0) return;
    if (progress->refusal && progress->locked.empty()) {
      return session.Refuse(header, *progress->refusal);
    }
    session.ReplyOk(
        header, {},
        absl::StrCat(R"({"lockOKMQSet":[)", absl::StrJoin(progress->locked, ","), "]}"));
  };
  const bool unlocks = static_cast<RequestCode>(request.frame.code) == RequestCode::kUnlockQueues;
  if (unlocks) request.consumers.FlushCommits();
  for (const auto& [name, queues] : body.queues) {
    v1::Command command;
    v1::LockQueuesRequest& lock = *command.mutable_lock_queues();
    lock.set_group(body.group);
    lock.set_topic(name);
    lock.set_client_id(body.client_id);
    lock.mutable_queues()->Add(queues.begin(), queues.end());
    lock.set_unlock(unlocks);
    session.Execute(command, [progress, count_down, topic = name](v1::Reply& reply) {
      if (reply.has_error()) progress->refusal = reply.error();
      for (const std::uint32_t queue : reply.lock_queues().queues()) {
        progress->locked.push_back(QueueJson(topic, queue));
      }
      count_down();
    });
  }
  count_down();
  return core::kAccepted;
}

}  // namespace escrow::api::rocketmq::remoting
