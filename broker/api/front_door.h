// A protocol that the broker serves on its one port.
#pragma once

#include "broker/core/base/time.h"

namespace grpc {
class ServerBuilder;
class ServerCompletionQueue;
}  // namespace grpc

namespace escrow::api {

// A client's new connection, and what its first bytes say.
struct Connection {
  int listening_socket = -1;
  // Connected and non-blocking, with nothing read yet.
  int socket = -1;
  bool speaks_tls = false;
  bool speaks_http2 = false;
};

// Turns a protocol's requests into commands, on sessions that it opens in the SessionTable, and
// their replies into its responses. A door either adds services to the one gRPC server, or takes
// over sockets. All calls but Accept() come from the loop's thread.
class FrontDoor {
 public:
  virtual ~FrontDoor() = default;

  // Before and after the gRPC server is started. No connection comes until both are done.
  virtual void Register(grpc::ServerBuilder& /*builder*/) {}
  virtual void Serve(grpc::ServerCompletionQueue& /*queue*/) {}

  // Is offered each connection, on the listener's thread, and must not block. True if it has taken
  // over the socket. One that no door takes goes to gRPC if it speaks HTTP/2, and is closed if not.
  virtual bool Accept(const Connection& /*connection*/) { return false; }

  // Comes before each of the engine's steps, so it may execute commands.
  virtual void Tick(core::Deadline /*now*/) {}
  virtual core::Deadline NextDeadline() const { return core::kNever; }
  // Comes after each step, once the sessions have been flushed and before the loop blocks.
  virtual void Flush() {}

  // The broker is shutting down. Each open session gets Endpoint::Drain() as well.
  virtual void Drain() {}
  // The time for draining is over: it has to close the sessions that are left, now or soon. gRPC
  // ends its own calls.
  virtual void Shutdown() {}
};

}  // namespace escrow::api
