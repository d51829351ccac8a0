// The three kinds of call in RocketMQ's protocol. Each function serves its method until the server
// shuts down.
#pragma once

#include "broker/api/grpc/call.h"
#include "broker/api/grpc/raw_service.h"
#include "broker/api/rocketmq/grpc/handlers/handler.h"
#include "broker/api/rocketmq/grpc/reply_coalescer.h"

namespace escrow::api::rocketmq {

// What a call needs in order to wait for its client, and to have the next call do the same.
struct MethodContext {
  RawMethod method;
  Clients* clients = nullptr;
  ReplyCoalescer* coalescer = nullptr;
  RouteOptions routes;
  // Of a unary method.
  HandlerFactory new_handler = nullptr;
};

void ServeUnary(const MethodContext& method_context);
void ServeReceives(const MethodContext& method_context);
void ServeTelemetry(const MethodContext& method_context);

// A call that knows its client by its headers.
class ClientCall : public GrpcCall {
 protected:
  explicit ClientCall(const MethodContext& method_context)
      : GrpcCall(method_context.clients->sessions()), method_context_(method_context) {}

  const MethodContext& method_context() const { return method_context_; }
  const RawMethod& method() const { return method_context_.method; }
  Clients& clients() const { return *method_context_.clients; }
  const GrpcCaller& caller() const { return caller_; }

  // Checks the headers, and finds the client.
  Refusal FindClient(Client*& client) const {
    ESCROW_RETURN_IF_REFUSED(caller_.Validate());
    return RefuseAs(rmq::TOO_MANY_REQUESTS, clients().Touch(caller_, client));
  }

 private:
  Claim ReadClaim() final {
    return Claim::OfRocketMq(HeaderOf(context(), "authorization"),
                             HeaderOf(context(), "x-mq-date-time"));
  }

  std::string ClientName() final {
    for (const auto& [name, value] : context().client_metadata()) {
      caller_.TakeHeader({name.data(), name.size()}, {value.data(), value.size()});
    }
    caller_.verified_key = key();
    if (!admitted().ok())
      caller_.unauthenticated = StatusOf(kUnauthorized, admitted().error_message());
    return caller_.DisplayName();
  }

  const MethodContext method_context_;
  GrpcCaller caller_;
};

}  // namespace escrow::api::rocketmq
