// The one gRPC server. It listens on no port of its own, and is handed its connections.
#pragma once

#include <grpcpp/grpcpp.h>

#include <memory>

#include "absl/status/status.h"
#include "broker/api/front_door.h"
#include "broker/host/config/client_limits.h"
#include "broker/host/security/access.h"

namespace escrow::host {

class GrpcServer {
 public:
  // The builder has its completion queue, and gets its services before Start().
  explicit GrpcServer(grpc::ServerBuilder& builder) : builder_(builder) {}

  // Each TLS handshake takes the certificates that are in force then. `access` outlives the server.
  absl::Status Start(const ClientLimits& limits, const Access& access);
  // As FrontDoor::Accept().
  bool Accept(const api::Connection& connection);
  // Cancels the calls that are left. Blocks until they have ended, so the loop has to run
  // meanwhile.
  void Shutdown();

 private:
  using Acceptor = grpc::experimental::ExternalConnectionAcceptor;

  std::unique_ptr<Acceptor> AddAcceptor(std::shared_ptr<grpc::ServerCredentials> credentials);

  grpc::ServerBuilder& builder_;
  std::unique_ptr<Acceptor> plain_acceptor_;
  std::unique_ptr<Acceptor> tls_acceptor_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace escrow::host
