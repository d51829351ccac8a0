// Routes, assignments and signs of life.
#include "broker/api/rocketmq/grpc/handlers/handler.h"
#include "broker/core/base/validation.h"

namespace escrow::api::rocketmq {
namespace {

// A topic has one queue, 0.
Refusal DescribeQueue(RequestContext& context, const rmq::Resource& topic,
                      const rmq::Endpoints& endpoints, rmq::MessageQueue& queue) {
  const std::string name = context.caller.NativeName(topic);
  ESCROW_RETURN_IF_REFUSED(RefuseAs(rmq::ILLEGAL_TOPIC, core::ValidateTopicToRead(name)));
  if (endpoints.addresses().empty()) {
    return StatusOf(rmq::ILLEGAL_ACCESS_POINT, "the request has no endpoints; name the broker's");
  }
  // The core knows whether it exists, and whether the key has a right to it.
  if (!context.routes.auto_create || context.caller.verified_key)
    context.command.mutable_get_topic()->set_name(name);
  *queue.mutable_topic() = topic;
  queue.set_permission(rmq::MessageQueue::READ_WRITE);
  queue.mutable_broker()->set_name("escrow");
  // The client stays with the address that it came by. Some never take another from a later route.
  *queue.mutable_broker()->mutable_endpoints() = endpoints;
  for (const rmq::MessageType type : {rmq::NORMAL, rmq::FIFO, rmq::DELAY, rmq::TRANSACTION}) {
    queue.add_accept_message_types(type);
  }
  return kAccepted;
}

template <typename Request, typename Response>
class QueueQuery : public UnaryHandlerOf<Request, Response> {
  virtual Refusal Describe(RequestContext& context) = 0;

  Refusal Begin(RequestContext& context) final {
    auto_create_ = context.routes.auto_create;
    return Describe(context);
  }

  Refusal Complete(const v1::Reply& reply) final {
    if (auto_create_ && reply.error().code() == v1::Error::TOPIC_NOT_FOUND) return kAccepted;
    return UnaryHandler::Complete(reply);
  }

  const google::protobuf::MessageLite& Respond(const rmq::Status& status) final {
    if (status.code() != rmq::OK) this->out().Clear();
    return UnaryHandlerOf<Request, Response>::Respond(status);
  }

  bool auto_create_ = false;
};

class QueryRoute final : public QueueQuery<rmq::QueryRouteRequest, rmq::QueryRouteResponse> {
  Refusal Describe(RequestContext& context) override {
    ESCROW_RETURN_IF_REFUSED(
        DescribeQueue(context, in().topic(), in().endpoints(), *out().add_message_queues()));
    // Routes are refreshed every 30 s, so after a restart this names the topics that settings omit.
    context.clients.AddTopic(context.client, context.caller.Qualified(in().topic()));
    return kAccepted;
  }
};

class QueryAssignment final
    : public QueueQuery<rmq::QueryAssignmentRequest, rmq::QueryAssignmentResponse> {
  Refusal Describe(RequestContext& context) override {
    ESCROW_RETURN_IF_REFUSED(
        RefuseAs(rmq::ILLEGAL_CONSUMER_GROUP,
                 core::ValidateName("consumer group", context.caller.NativeName(in().group()))));
    return DescribeQueue(context, in().topic(), in().endpoints(),
                         *out().add_assignments()->mutable_message_queue());
  }
};

class Heartbeat final : public UnaryHandlerOf<rmq::Notice, rmq::StatusResponse> {
  Refusal Begin(RequestContext& /*context*/) override { return kAccepted; }
};

class NotifyClientTermination final : public UnaryHandlerOf<rmq::Notice, rmq::StatusResponse> {
  Refusal Begin(RequestContext& context) override {
    context.clients.OnTermination(context.client);
    return kAccepted;
  }
};

}  // namespace

HandlerTable RouteHandlers() {
  return {{"QueryRoute", NewHandler<QueryRoute>},
          {"QueryAssignment", NewHandler<QueryAssignment>},
          {"Heartbeat", NewHandler<Heartbeat>},
          {"NotifyClientTermination", NewHandler<NotifyClientTermination>}};
}

}  // namespace escrow::api::rocketmq
