// Puts what `Access` has loaded into effect in a running server.
#pragma once

#include <grpcpp/security/server_credentials.h>

#include <memory>

#include "broker/api/switchboard.h"
#include "broker/host/access.h"
#include "broker/host/event_loop.h"

namespace escrow::host {

// Each handshake takes the certificates that are in force then. `access` outlives the server.
std::shared_ptr<grpc::ServerCredentials> TlsCredentialsOf(const Access& access);

// While one of these lives, the switchboard follows the access keys.
class KeyFollower {
 public:
  KeyFollower(Access& access, EventLoop& loop, api::Switchboard& switchboard);
  KeyFollower(const KeyFollower&) = delete;
  KeyFollower& operator=(const KeyFollower&) = delete;
  ~KeyFollower() { access_.OnNewPolicy(nullptr); }

 private:
  Access& access_;
};

}  // namespace escrow::host
