// The gRPC health service. gRPC's own would start threads that take over the polling of sockets.
#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/sync_stream.h>

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "broker/api/front_door.h"
#include "grpc/health/v1/health.pb.h"

namespace escrow::api {

class Health final : public grpc::Service, public FrontDoor {
 public:
  Health();

  void Register(grpc::ServerBuilder& builder) override { builder.RegisterService(this); }
  void Drain() override;

 private:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;
  // Requests come as bytes, so that a large one is never parsed.
  using Bytes = grpc::ByteBuffer;

  grpc::Status Check(grpc::ServerContext* context, const Bytes* bytes, Bytes* reply);
  grpc::Status Watch(grpc::ServerContext* context, const Bytes* bytes,
                     grpc::ServerWriter<Bytes>* writer);
  Response StatusOf(const Request& request);

  std::mutex mutex_;
  std::condition_variable stopped_;
  bool serving_ = true;
  std::atomic<int> watchers_ = 0;
};

}  // namespace escrow::api
