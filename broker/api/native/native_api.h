// The services of escrow.v1.
#pragma once

#include "broker/api/raw_service.h"
#include "broker/api/switchboard.h"
#include "escrow/v1/admin.grpc.pb.h"
#include "escrow/v1/broker.grpc.pb.h"

namespace escrow::api {

class NativeApi {
 public:
  void Register(grpc::ServerBuilder& builder);
  // Once the server has been started.
  void Serve(grpc::ServerCompletionQueue& queue, Switchboard& switchboard);

 private:
  RawService<v1::Broker> broker_;
  RawService<v1::Admin> admin_;
};

}  // namespace escrow::api
