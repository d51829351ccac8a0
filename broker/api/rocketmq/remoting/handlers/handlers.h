// Each request's translation into commands, and of their replies into its own.
#pragma once

#include "broker/api/rocketmq/remoting/consumers.h"
#include "broker/api/rocketmq/remoting/producers.h"
#include "broker/api/rocketmq/remoting/session.h"

namespace escrow::api::rocketmq::remoting {

// The frame is valid during the handler's call, and the rest for as long as the session calls back.
struct Request {
  // Executes the command, and passes its refusal on to the client. Otherwise calls
  // `on_success(session, header, reply)`.
  template <typename OnSuccess>
  void Execute(v1::Command& command, OnSuccess on_success) const {
    session.Execute(command, [&own = session, header = Header(frame),
                              then = std::move(on_success)](v1::Reply& reply) mutable {
      reply.has_error() ? own.Refuse(header, reply.error()) : then(own, header, reply);
    });
  }
  // The same, for a reply that says only OK.
  void Execute(v1::Command& command) const {
    Execute(command, [](Session& own, const Header& header, v1::Reply&) { own.ReplyOk(header); });
  }

  const Frame& frame;
  Session& session;
  Producers& producers;
  Consumers& consumers;
  // Of the bodies that it has had to copy or expand.
  std::size_t expanded_bytes = 0;
};

// Admits the request, and gives it to its handler.
void Serve(Request& request);

// A handler that does not refuse sees to the reply.

// routes.cc
core::Refusal GetRoute(Request& request);
// Anybody gets that route. Clients hide why they got none, and with it their send shows the
// refusal.
bool AsksForTemplateRoute(const Frame& frame);
core::Refusal GetClusterInfo(Request& request);
// sending.cc
core::Refusal Send(Request& request);
core::Refusal EndTransaction(Request& request);
core::Refusal SendBack(Request& request);
// pull.cc
core::Refusal Pull(Request& request);
core::Refusal CheckFilter(Request& request);
// offsets.cc
core::Refusal QueryOffset(Request& request);
core::Refusal CommitOffset(Request& request);
core::Refusal GetOffsetBound(Request& request);
core::Refusal GetOffsetAtTime(Request& request);
// members.cc
core::Refusal TakeHeartbeat(Request& request);
core::Refusal Unregister(Request& request);
core::Refusal ListMembers(Request& request);
core::Refusal LockQueues(Request& request);
// admin_topics.cc
core::Refusal GetBrokerStatistics(Request& request);
core::Refusal ListTopics(Request& request);
core::Refusal UpdateTopic(Request& request);
core::Refusal PutNameServerValue(Request& request);
core::Refusal GetTopicConfig(Request& request);
core::Refusal GetTopicStatistics(Request& request);
// admin_groups.cc
core::Refusal ListGroupsOfTopic(Request& request);
core::Refusal ListConsumerConnections(Request& request);
core::Refusal GetConsumerProgress(Request& request);
core::Refusal ResetOffset(Request& request);
// unsupported.cc
v1::Error RefuseUnsupported(std::int32_t code);

// A MessageQueue in JSON.
std::string QueueJson(absl::string_view topic, std::uint64_t queue);

}  // namespace escrow::api::rocketmq::remoting
