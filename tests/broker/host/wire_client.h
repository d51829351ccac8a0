// The broker as a client in another language sees it: generated stubs and nothing else.
#pragma once

#include <google/protobuf/text_format.h>
#include <grpcpp/grpcpp.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "escrow/v1/admin.grpc.pb.h"
#include "escrow/v1/broker.grpc.pb.h"
#include "tests/support/wait.h"

namespace escrow::testing {

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

inline std::shared_ptr<grpc::Channel> ChannelTo(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(16 << 20);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  auto channel = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  // A first dial can fail for nothing, so a call must not depend on it.
  channel->WaitForConnected(std::chrono::system_clock::now() + std::chrono::seconds(10));
  return channel;
}

struct PatientContext : grpc::ClientContext {
  PatientContext() { set_deadline(std::chrono::system_clock::now() + kPatience); }
};

template <typename Response>
struct Answered {
  grpc::Status status;
  Response response;
};

// Makes one unary call on a connection of its own, with the request in text format.
template <typename Stub, typename Request, typename Response>
Answered<Response> CallUnary(const std::string& address,
                             grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                          Response*),
                             const std::string& request) {
  Stub stub(ChannelTo(address));
  PatientContext context;
  Answered<Response> answered;
  answered.status = (stub.*method)(&context, FromText<Request>(request), &answered.response);
  return answered;
}

}  // namespace escrow::testing
