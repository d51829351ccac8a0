// Pulls on a stream, for what a unary call cannot do: attaching, and leases that end with it.
#pragma once

#include <memory>
#include <optional>

#include "tools/escrowctl/client/client.h"

namespace escrow::sdk {
class Session;
}  // namespace escrow::sdk

namespace escrow::ctl {

// It reconnects by itself. Failures are those of failure.h.
class PullStream {
 public:
  // With `attach`, which needs no owner, each stream begins with that.
  explicit PullStream(std::optional<v1::AttachRequest> attach);
  PullStream(const PullStream&) = delete;
  PullStream& operator=(const PullStream&) = delete;
  // Detaches. If that fails, the linger has the same effect.
  ~PullStream();

  absl::Status Open(const ClientOptions& options);
  absl::StatusOr<v1::PullResponse> Pull(v1::PullRequest request);

 private:
  // Only its `resume` changes, and on the session's thread.
  std::optional<v1::AttachRequest> attach_;
  std::unique_ptr<sdk::Session> session_;
};

}  // namespace escrow::ctl
