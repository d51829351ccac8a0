// The services of escrow.v1.
#pragma once

#include "broker/api/front_door.h"
#include "broker/api/grpc/raw_service.h"
#include "broker/api/session_table.h"
#include "escrow/v1/admin.grpc.pb.h"
#include "escrow/v1/broker.grpc.pb.h"

namespace escrow::api {

class NativeDoor final : public FrontDoor {
 public:
  explicit NativeDoor(SessionTable& sessions) : sessions_(sessions) {}

  void Register(grpc::ServerBuilder& builder) override;
  void Serve(grpc::ServerCompletionQueue& queue) override;

 private:
  SessionTable& sessions_;
  RawService<v1::Broker> broker_;
  RawService<v1::Admin> admin_;
};

}  // namespace escrow::api
