// A unary call's translation: a request becomes at most one command, and its reply the response.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "broker/api/rocketmq/common/clients.h"
#include "broker/api/rocketmq/common/routes.h"
#include "broker/api/rocketmq/grpc/grpc_caller.h"

namespace escrow::api::rocketmq {

// Valid during one call of UnaryHandler::Begin().
struct RequestContext {
  const GrpcCaller& caller;
  Client& client;
  Clients& clients;
  SessionId session{};
  const RouteOptions& routes;

  // Left empty if the response is complete without the core.
  v1::Command command;
  // Begin() is to be called again once the session is resumed.
  bool postponed = false;
};

class UnaryHandler {
 public:
  virtual ~UnaryHandler() = default;

  virtual google::protobuf::Message& request() = 0;
  // Under load, it is refused before the others.
  virtual bool is_new_work() const { return false; }
  virtual Refusal Begin(RequestContext& context) = 0;
  // Takes the reply to the command.
  virtual Refusal Complete(const v1::Reply& reply) {
    return reply.has_error() ? Refusal(Translate(reply.error())) : kAccepted;
  }
  virtual const google::protobuf::MessageLite& Respond(const rmq::Status& status) = 0;
};

template <typename Request, typename Response>
class UnaryHandlerOf : public UnaryHandler {
 public:
  google::protobuf::Message& request() final { return request_; }

  const google::protobuf::MessageLite& Respond(const rmq::Status& status) override {
    *response_.mutable_status() = status;
    return response_;
  }

 protected:
  Request& in() { return request_; }
  Response& out() { return response_; }

 private:
  Request request_;
  Response response_;
};

using HandlerFactory = std::unique_ptr<UnaryHandler> (*)();
// By the name of the method.
using HandlerTable = std::map<std::string, HandlerFactory>;

template <typename Handler>
std::unique_ptr<UnaryHandler> NewHandler() {
  return std::make_unique<Handler>();
}

// Each is in the file of its name.
HandlerTable RouteHandlers();
HandlerTable ProducerHandlers();
HandlerTable ConsumerHandlers();

}  // namespace escrow::api::rocketmq
