#include "tools/bench/measure/grpc_tuning.h"

#include <grpc/grpc.h>

#include <cstdlib>

#include "absl/synchronization/mutex.h"

namespace escrow::bench {

void IgnoreLockOrder() { absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore); }

void TuneGrpcForClients() {
  IgnoreLockOrder();

  // By default one thread polls for all clients of a process and wakes the others. With this each
  // polls its own socket, as it would in a process of its own. Child brokers must not inherit it.
  constexpr const char* kStrategy = "GRPC_POLL_STRATEGY";
  if (std::getenv(kStrategy) != nullptr) return;
  ::setenv(kStrategy, "poll", 0);
  grpc_init();
  ::unsetenv(kStrategy);
}

}  // namespace escrow::bench
