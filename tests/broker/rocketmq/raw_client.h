// RocketMQ's protocol without a client library, to play the clients that the tests cannot run.
#pragma once

#include <gmock/gmock.h>
#include <grpcpp/impl/client_unary_call.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "apache/rocketmq/v2/messaging.pb.h"
#include "tests/broker/host/wire_client.h"
#include "tests/support/broker_process.h"

namespace escrow::testing {

namespace rmq = apache::rocketmq::v2;

// Requests are in Protobuf's text format.
class RawClient {
 public:
  using Headers = std::map<std::string, std::string>;

  class Telemetry {
   public:
    explicit Telemetry(const RawClient& client) {
      client.AddHeaders(context_);
      stream_.reset(grpc::internal::ClientReaderWriterFactory<Command, Command>::Create(
          client.channel_.get(),
          {"/apache.rocketmq.v2.MessagingService/Telemetry", Method::BIDI_STREAMING}, &context_));
      // As Rust does.
      stream_->WaitForInitialMetadata();
    }

    rmq::TelemetryCommand Exchange(const std::string& settings) {
      stream_->Write(FromText<Command>("settings { " + settings + " }"));
      return Read();
    }

    rmq::RecoverOrphanedTransactionCommand NextCheck() {
      return Read().recover_orphaned_transaction_command();
    }

    grpc::Status Close() {
      stream_->WritesDone();
      for (Command unread; stream_->Read(&unread);) {
      }
      return stream_->Finish();
    }

   private:
    using Command = rmq::TelemetryCommand;

    Command Read() {
      Command command;
      EXPECT_TRUE(stream_->Read(&command));
      return command;
    }

    PatientContext context_;
    std::unique_ptr<grpc::ClientReaderWriter<Command, Command>> stream_;
  };

  struct Received {
    rmq::Status status;
    std::vector<rmq::Message> messages;

    const rmq::SystemProperties& first() const { return messages.at(0).system_properties(); }
  };

  explicit RawClient(const BrokerProcess& broker, Headers headers = {{"x-mq-client-id", "raw"}})
      : RawClient(broker.address(), std::move(headers)) {}
  RawClient(const std::string& address, Headers headers)
      : channel_(ChannelTo(address)), headers_(std::move(headers)) {}

  template <typename Request, typename Response = rmq::StatusResponse>
  Response Call(const std::string& method, const std::string& request) const {
    PatientContext context;
    AddHeaders(context);
    const std::string path = "/apache.rocketmq.v2.MessagingService/" + method;
    Response response;
    const grpc::Status status =
        grpc::internal::BlockingUnaryCall<Request, Response, google::protobuf::MessageLite,
                                          google::protobuf::MessageLite>(
            channel_.get(), {path.c_str(), Method::NORMAL_RPC}, &context,
            FromText<Request>(request), &response);
    EXPECT_TRUE(status.ok()) << status.error_message();
    return response;
  }

  rmq::QueryRouteResponse Route(const std::string& topic) const {
    return Call<rmq::QueryRouteRequest, rmq::QueryRouteResponse>(
        "QueryRoute",
        "topic { name: '" + topic +
            "' } endpoints { scheme: DOMAIN_NAME addresses { host: 'behind.nat.test' port: 9 } }");
  }

  rmq::SendMessageResponse Send(const std::string& request) const {
    return Call<rmq::SendMessageRequest, rmq::SendMessageResponse>("SendMessage", request);
  }

  rmq::Status End(const std::string& id, const std::string& resolution) const {
    return Call<rmq::EndTransactionRequest>(
               "EndTransaction",
               "topic { name: 'orders' } transaction_id: '" + id + "' resolution: " + resolution)
        .status();
  }

  rmq::AckMessageResponse Ack(const std::vector<std::string>& handles) const {
    std::string request;
    for (const std::string& handle : handles)
      request += "entries { receipt_handle: '" + handle + "' }";
    return Call<rmq::AckMessageRequest, rmq::AckMessageResponse>("AckMessage", request);
  }

  // As group "billing".
  Received Receive(const std::string& fields, const std::string& topic = "orders",
                   std::chrono::milliseconds deadline = kPatience) const {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + deadline);
    AddHeaders(context);
    const std::unique_ptr<grpc::ClientReader<rmq::ReceiveMessageResponse>> stream(
        grpc::internal::ClientReaderFactory<rmq::ReceiveMessageResponse>::Create(
            channel_.get(),
            {"/apache.rocketmq.v2.MessagingService/ReceiveMessage", Method::SERVER_STREAMING},
            &context,
            FromText<rmq::ReceiveMessageRequest>(
                "group { name: 'billing' } message_queue { id: -1 topic { name: '" + topic +
                "' } } " + fields)));
    Received received;
    for (rmq::ReceiveMessageResponse response; stream->Read(&response);) {
      if (response.has_status()) received.status = response.status();
      if (response.has_message()) received.messages.push_back(response.message());
    }
    const grpc::Status status = stream->Finish();
    EXPECT_TRUE(status.ok()) << status.error_message();
    return received;
  }

 private:
  using Method = grpc::internal::RpcMethod;

  void AddHeaders(grpc::ClientContext& context) const {
    for (const auto& [name, value] : headers_) context.AddMetadata(name, value);
  }

  std::shared_ptr<grpc::Channel> channel_;
  Headers headers_;
};

inline constexpr const char* kAsPush = "auto_renew: true ";
inline constexpr const char* kAsSimple = "invisible_duration { seconds: 3600 } ";

// One message of a SendMessageRequest.
inline std::string Order(const std::string& id, const std::string& system = "",
                         const std::string& topic = "orders") {
  return "messages { topic { name: '" + topic +
         "' } body: 'abc' system_properties { message_id: '" + id + "' " + system + " } } ";
}

inline std::string Half(const std::string& id, const std::string& system = "") {
  return Order(id, "message_type: TRANSACTION " + system);
}

}  // namespace escrow::testing
