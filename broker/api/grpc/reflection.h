// gRPC's reflection service, for tools such as grpcurl. gRPC's own would parse a request of any
// size, from anybody, into a gigabyte.
#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/sync_stream.h>

#include <atomic>
#include <functional>

#include "broker/api/auth/policy.h"
#include "broker/api/front_door.h"

namespace escrow::api {

class Reflection final : public grpc::Service, public FrontDoor {
 public:
  // It asks of its callers what the other services do: any key, and TLS. `policy` is called on
  // gRPC's threads.
  explicit Reflection(std::function<AuthPolicy()> policy);

  void Register(grpc::ServerBuilder& builder) override { builder.RegisterService(this); }

 private:
  using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  grpc::Status Answer(grpc::ServerContext* context, Stream* stream);

  const std::function<AuthPolicy()> policy_;
  std::atomic<int> streams_ = 0;
};

}  // namespace escrow::api
