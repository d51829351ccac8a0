// The gRPC health service. gRPC's own would start threads that take over the polling of sockets.
#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/sync_stream.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "broker/api/front_door.h"
#include "grpc/health/v1/health.pb.h"

namespace escrow::api {

// The empty name and the names of the broker's services tell its readiness. The name "liveness"
// tells whether it should be left running.
class Health final : public grpc::Service, public FrontDoor {
 public:
  // Is called on gRPC's threads, and may block.
  using Probe = std::function<bool()>;

  Health(Probe is_ready, Probe is_live);

  void Register(grpc::ServerBuilder& builder) override { builder.RegisterService(this); }
  void Drain() override;

 private:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;
  // Requests come as bytes, so that a large one is never parsed.
  using Bytes = grpc::ByteBuffer;

  // Callers need no key, so they share recent answers, and cannot keep the broker busy.
  class CachedProbe {
   public:
    explicit CachedProbe(Probe probe) : probe_(std::move(probe)) {}
    bool Passes();

   private:
    const Probe probe_;
    std::mutex mutex_;
    bool passed_ = false;
    std::chrono::steady_clock::time_point expires_;
  };

  grpc::Status Check(grpc::ServerContext* context, const Bytes* bytes, Bytes* reply);
  grpc::Status Watch(grpc::ServerContext* context, const Bytes* bytes,
                     grpc::ServerWriter<Bytes>* writer);
  Response StatusOf(const Request& request);

  CachedProbe ready_;
  CachedProbe live_;
  std::mutex mutex_;
  std::condition_variable began_draining_;
  std::atomic<bool> is_draining_ = false;
  std::atomic<int> watchers_ = 0;
};

}  // namespace escrow::api
