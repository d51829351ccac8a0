#include "broker/api/grpc/health.h"

#include <google/protobuf/descriptor.h>
#include <grpcpp/support/method_handler.h>

#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "broker/api/connection_use.h"
#include "broker/api/grpc/call.h"

namespace escrow::api {
namespace {

// Each holds one of gRPC's threads, and some have to stay free for Check.
constexpr int kMaxWatchers = 32;
constexpr std::chrono::milliseconds kAnswerLifetime(100);
constexpr std::chrono::milliseconds kWatchPeriod(250);

}  // namespace

bool Health::CachedProbe::Passes() {
  const std::lock_guard lock(mutex_);
  if (std::chrono::steady_clock::now() >= expires_) {
    passed_ = probe_();
    expires_ = std::chrono::steady_clock::now() + kAnswerLifetime;
  }
  return passed_;
}

Health::Health(Probe is_ready, Probe is_live)
    : ready_(std::move(is_ready)), live_(std::move(is_live)) {
  namespace rpc = grpc::internal;
  AddMethod(new rpc::RpcServiceMethod(
      "/grpc.health.v1.Health/Check", rpc::RpcMethod::NORMAL_RPC,
      new rpc::RpcMethodHandler<Health, Bytes, Bytes>(&Health::Check, this)));
  AddMethod(new rpc::RpcServiceMethod(
      "/grpc.health.v1.Health/Watch", rpc::RpcMethod::SERVER_STREAMING,
      new rpc::ServerStreamingHandler<Health, Bytes, Bytes>(&Health::Watch, this)));
}

Health::Response Health::StatusOf(const Request& request) {
  const auto status = [](bool passes) {
    return passes ? Response::SERVING : Response::NOT_SERVING;
  };
  const std::string& name = request.service();
  Response response;
  if (name == "liveness") {
    response.set_status(status(live_.Passes()));
  } else if (name.empty() ||
             google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(name)) {
    response.set_status(status(!is_draining_ && ready_.Passes()));
  } else {
    response.set_status(Response::SERVICE_UNKNOWN);
  }
  return response;
}

grpc::Status Health::Check(grpc::ServerContext* /*context*/, const Bytes* bytes, Bytes* reply) {
  Request request;
  if (grpc::Status parsed = ParseSmallRequest(*bytes, request); !parsed.ok()) return parsed;
  const Response response = StatusOf(request);
  *reply = ToBuffer(response);
  if (response.status() != Response::SERVICE_UNKNOWN) return grpc::Status::OK;
  return {grpc::StatusCode::NOT_FOUND, "no such service; leave the name empty for the broker"};
}

grpc::Status Health::Watch(grpc::ServerContext* context, const Bytes* bytes,
                           grpc::ServerWriter<Bytes>* writer) {
  Request request;
  if (grpc::Status parsed = ParseSmallRequest(*bytes, request); !parsed.ok()) return parsed;
  const absl::Cleanup leave = [this] { --watchers_; };
  if (++watchers_ > kMaxWatchers) {
    return {grpc::StatusCode::RESOURCE_EXHAUSTED,
            "the broker takes at most 32 health watchers; poll with Check"};
  }
  const ConnectionUse use(context->peer());
  std::optional<Response::ServingStatus> told;
  while (!context->IsCancelled()) {
    const bool is_last = is_draining_;
    const Response response = StatusOf(request);
    if (std::exchange(told, response.status()) != response.status())
      writer->Write(ToBuffer(response));
    if (is_last) break;
    std::unique_lock lock(mutex_);
    began_draining_.wait_for(lock, kWatchPeriod, [this] { return is_draining_.load(); });
  }
  return grpc::Status::OK;
}

void Health::Drain() {
  const std::lock_guard lock(mutex_);
  is_draining_ = true;
  began_draining_.notify_all();
}

}  // namespace escrow::api
