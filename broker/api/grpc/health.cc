#include "broker/api/grpc/health.h"

#include <google/protobuf/descriptor.h>
#include <grpcpp/support/method_handler.h>

#include "absl/cleanup/cleanup.h"
#include "broker/api/connection_use.h"
#include "broker/api/grpc/call.h"

namespace escrow::api {
namespace {

// Each holds one of gRPC's threads, and some have to stay free for Check.
constexpr int kMaxWatchers = 32;

}  // namespace

Health::Health() {
  namespace rpc = grpc::internal;
  AddMethod(new rpc::RpcServiceMethod(
      "/grpc.health.v1.Health/Check", rpc::RpcMethod::NORMAL_RPC,
      new rpc::RpcMethodHandler<Health, Bytes, Bytes>(&Health::Check, this)));
  AddMethod(new rpc::RpcServiceMethod(
      "/grpc.health.v1.Health/Watch", rpc::RpcMethod::SERVER_STREAMING,
      new rpc::ServerStreamingHandler<Health, Bytes, Bytes>(&Health::Watch, this)));
}

Health::Response Health::StatusOf(const Request& request) {
  const bool known =
      request.service().empty() ||
      google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(request.service());
  const std::lock_guard lock(mutex_);
  Response response;
  response.set_status(serving_ ? Response::SERVING : Response::NOT_SERVING);
  if (!known) response.set_status(Response::SERVICE_UNKNOWN);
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
  const Response first = StatusOf(request);
  writer->Write(ToBuffer(first));
  for (std::unique_lock lock(mutex_); serving_ && !context->IsCancelled();) {
    stopped_.wait_for(lock, std::chrono::seconds(1));
  }
  if (const Response last = StatusOf(request); last.status() != first.status())
    writer->Write(ToBuffer(last));
  return grpc::Status::OK;
}

void Health::Drain() {
  const std::lock_guard lock(mutex_);
  serving_ = false;
  stopped_.notify_all();
}

}  // namespace escrow::api
