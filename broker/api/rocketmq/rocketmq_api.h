// The service of apache.rocketmq.v2, for RocketMQ 5's official clients. See docs/rocketmq.md.
#pragma once

#include <grpcpp/grpcpp.h>

#include <memory>

#include "broker/api/rocketmq/routes.h"
#include "broker/api/switchboard.h"

namespace escrow::api {

class RocketMqApi {
 public:
  RocketMqApi(Switchboard& switchboard, core::Moment (*clock)());
  ~RocketMqApi();

  void Register(grpc::ServerBuilder& builder);
  // Once the server has been started.
  void Serve(grpc::ServerCompletionQueue& queue, const rocketmq::Routes& routes);
  // From any thread, before gRPC is given the socket.
  void OnConnection(int socket);
  // Sends the replies that have gathered.
  void Flush();

  // May give the service commands, so the runtime's step comes after it.
  void Tick(core::Deadline now);
  core::Deadline NextDeadline() const;

 private:
  struct Parts;

  const std::unique_ptr<Parts> parts_;
};

}  // namespace escrow::api
