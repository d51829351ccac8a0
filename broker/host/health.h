// The gRPC health service. gRPC's own would start threads that take over the polling of sockets.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "grpc/health/v1/health.grpc.pb.h"

namespace escrow::host {

class Health final : public grpc::health::v1::Health::Service {
 public:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;

  grpc::Status Check(grpc::ServerContext* context, const Request* request,
                     Response* response) override;
  grpc::Status Watch(grpc::ServerContext* context, const Request* request,
                     grpc::ServerWriter<Response>* writer) override;

  void StopServing();

 private:
  Response StatusOf(const Request& request);

  std::mutex mutex_;
  std::condition_variable stopped_;
  bool serving_ = true;
  std::atomic<int> watchers_ = 0;
};

}  // namespace escrow::host
