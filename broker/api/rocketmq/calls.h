// The three kinds of call in RocketMQ's protocol. Each function serves its method until the server
// shuts down.
#pragma once

#include "broker/api/grpc_call.h"
#include "broker/api/raw_service.h"
#include "broker/api/rocketmq/corks.h"
#include "broker/api/rocketmq/exchange.h"

namespace escrow::api::rocketmq {

// What a call needs in order to wait for its client, and to have a successor do the same.
struct Post {
  RawMethod method;
  Clients* clients = nullptr;
  Corks* corks = nullptr;
  Routes routes;
  // Of a unary method.
  ExchangeFactory new_exchange = nullptr;
};

void ServeExchanges(const Post& post);
void ServeReceives(const Post& post);
void ServeTelemetry(const Post& post);

// A call that knows its client by its headers.
class ClientCall : public GrpcCall {
 protected:
  explicit ClientCall(const Post& post) : GrpcCall(post.clients->switchboard()), post_(post) {}

  const Post& post() const { return post_; }
  Clients& clients() const { return *post_.clients; }
  const Caller& caller() const { return caller_; }

 private:
  Claim ReadClaim() final {
    return Claim::OfRocketMq(Header("authorization"), Header("x-mq-date-time"));
  }

  std::string Introduce() final {
    for (const auto& [name, value] : context().client_metadata()) {
      caller_.TakeHeader({name.data(), name.size()}, {value.data(), value.size()});
    }
    caller_.proven_key = key();
    if (!admitted().ok())
      caller_.unauthenticated = StatusOf(kUnauthorized, admitted().error_message());
    return caller_.DisplayName();
  }

  const Post post_;
  Caller caller_;
};

}  // namespace escrow::api::rocketmq
