#include "broker/api/rocketmq/rocketmq_api.h"

#include <deque>
#include <map>

#include "broker/api/rocketmq/calls.h"

namespace escrow::api {
namespace {

rocketmq::ExchangeFactory ExchangeFor(const std::string& method) {
  const std::map<std::string, rocketmq::ExchangeFactory> exchanges = {
      {"QueryRoute", rocketmq::NewQueryRoute},
      {"QueryAssignment", rocketmq::NewQueryAssignment},
      {"Heartbeat", rocketmq::NewHeartbeat},
      {"NotifyClientTermination", rocketmq::NewNotifyClientTermination},
      {"SendMessage", rocketmq::NewSendMessage},
      {"EndTransaction", rocketmq::NewEndTransaction},
      {"RecallMessage", rocketmq::NewRecallMessage},
      {"AckMessage", rocketmq::NewAckMessage},
      {"ChangeInvisibleDuration", rocketmq::NewChangeInvisibleDuration},
      {"ForwardMessageToDeadLetterQueue", rocketmq::NewForwardMessageToDeadLetterQueue},
      {"SyncLiteSubscription", rocketmq::NewSyncLiteSubscription},
  };
  return exchanges.at(method);
}

// Stands in for the generated service, which is slow to compile and would only be bypassed.
struct MessagingService {
  static const char* service_full_name() { return "apache.rocketmq.v2.MessagingService"; }

  class Service : public grpc::Service {
   public:
    Service() {
      using grpc::internal::RpcMethod;
      const auto& service = *rocketmq::rmq::Status::descriptor()->file()->service(0);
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

}  // namespace

struct RocketMqApi::Parts {
  rocketmq::Clients clients;
  rocketmq::Corks corks;
  RawService<MessagingService> methods;
};

RocketMqApi::RocketMqApi(Switchboard& switchboard, core::Moment (*clock)())
    : parts_(new Parts{.clients = {switchboard, clock}}) {}

RocketMqApi::~RocketMqApi() = default;

void RocketMqApi::Register(grpc::ServerBuilder& builder) {
  builder.RegisterService(&parts_->methods);
}

void RocketMqApi::Serve(grpc::ServerCompletionQueue& queue, const rocketmq::Routes& routes) {
  for (const RawMethod& method : parts_->methods.Methods(queue)) {
    rocketmq::Post post{method, &parts_->clients, &parts_->corks, routes};
    if (method.descriptor->client_streaming()) {
      ServeTelemetry(post);
    } else if (method.descriptor->server_streaming()) {
      ServeReceives(post);
    } else {
      post.new_exchange = ExchangeFor(method.descriptor->name());
      ServeExchanges(post);
    }
  }
}

void RocketMqApi::OnConnection(int socket) { parts_->corks.OnConnection(socket); }

void RocketMqApi::Flush() { parts_->corks.Pull(); }

void RocketMqApi::Tick(core::Deadline now) { parts_->clients.Tick(now); }

core::Deadline RocketMqApi::NextDeadline() const { return parts_->clients.NextDeadline(); }

}  // namespace escrow::api
