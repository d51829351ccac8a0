#include "broker/api/rocketmq/grpc/grpc_door.h"

#include <deque>

#include "broker/api/rocketmq/grpc/calls.h"

namespace escrow::api::rocketmq {
namespace {

// Stands in for the generated service, which is slow to compile and would only be bypassed.
struct MessagingService {
  static const char* service_full_name() { return "apache.rocketmq.v2.MessagingService"; }

  class Service : public grpc::Service {
   public:
    Service() {
      using grpc::internal::RpcMethod;
      const auto& service = *rmq::Status::descriptor()->file()->service(0);
      for (int i = 0; i < service.method_count(); ++i) {
        const google::protobuf::MethodDescriptor& method = *service.method(i);
        paths_.push_back(absl::StrCat("/", service.full_name(), "/", method.name()));
        // On the wire, a stream of replies to one request is a stream both ways.
        AddMethod(new grpc::internal::RpcServiceMethod(
            paths_.back().c_str(),
            method.server_streaming() ? RpcMethod::BIDI_STREAMING : RpcMethod::NORMAL_RPC,
            nullptr));
      }
    }

   private:
    std::deque<std::string> paths_;
  };
};

class GrpcDoor final : public FrontDoor {
 public:
  GrpcDoor(SessionTable& sessions, Clients::Clock clock, RouteOptions routes)
      : clients_(sessions, clock), routes_(std::move(routes)) {}

  void Register(grpc::ServerBuilder& builder) override { builder.RegisterService(&service_); }

  void Serve(grpc::ServerCompletionQueue& queue) override {
    HandlerTable handlers = RouteHandlers();
    handlers.merge(ProducerHandlers());
    handlers.merge(ConsumerHandlers());
    for (const RawMethod& method : service_.Methods(queue)) {
      MethodContext method_context{method, &clients_, &coalescer_, routes_};
      if (method.descriptor->client_streaming()) {
        ServeTelemetry(method_context);
      } else if (method.descriptor->server_streaming()) {
        ServeReceives(method_context);
      } else {
        method_context.new_handler = handlers.at(std::string(method.descriptor->name()));
        ServeUnary(method_context);
      }
    }
  }

  bool Accept(const Connection& connection) override {
    if (connection.speaks_http2) coalescer_.OnConnection(connection.socket);
    return false;
  }

  void Tick(core::Deadline now) override { clients_.Tick(now); }
  core::Deadline NextDeadline() const override { return clients_.NextDeadline(); }
  void Flush() override { coalescer_.Flush(); }

 private:
  Clients clients_;
  const RouteOptions routes_;
  ReplyCoalescer coalescer_;
  RawService<MessagingService> service_;
};

}  // namespace

std::unique_ptr<FrontDoor> NewGrpcDoor(SessionTable& sessions, Clients::Clock clock,
                                       RouteOptions routes) {
  return std::make_unique<GrpcDoor>(sessions, clock, std::move(routes));
}

}  // namespace escrow::api::rocketmq
