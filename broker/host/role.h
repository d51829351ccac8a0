// What differs between running a single broker and running a node of a cluster.
#pragma once

#include <grpcpp/server_builder.h>

#include <memory>

#include "absl/status/statusor.h"
#include "broker/host/net/listener.h"
#include "broker/runtime/engine.h"
#include "broker/runtime/runtime.h"

namespace escrow::host {

// An engine, and whatever connects it to other brokers. For the loop's thread only.
class Role {
 public:
  virtual ~Role() = default;

  virtual runtime::Engine& engine() = 0;

  // Before and after the gRPC server is started.
  virtual void Register(grpc::ServerBuilder& builder) = 0;
  virtual void Serve(grpc::ServerCompletionQueue& queue) = 0;

  // Steps the engine. True if the loop should look at its queue before it blocks on the disk.
  virtual bool Step(core::Deadline now) = 0;
  // For a step that the engine does not ask for itself.
  virtual core::Deadline NextDeadline() const { return core::kNever; }
  // No work of clients is under way.
  virtual bool IsIdle() const = 0;

  // The stages of a drain, in order. The listener is stopped by the first or by the third.
  virtual void BeginDrain(Listener& listener) = 0;
  virtual bool HasHandedOver() const = 0;
  virtual void Disconnect(Listener& listener) = 0;
  // Comes true some time after the gRPC server has shut down.
  virtual bool IsDrained() const = 0;
};

absl::StatusOr<std::unique_ptr<Role>> RecoverSingleBroker(const runtime::Environment& environment,
                                                          const runtime::Options& options);

}  // namespace escrow::host
