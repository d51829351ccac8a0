// OpenSSL's server context for the ports and protocols that gRPC does not serve.
#pragma once

#include <memory>

#include "broker/host/security/access.h"

struct ssl_ctx_st;

namespace escrow::host {

class TlsContext {
 public:
  // `access` outlives it.
  explicit TlsContext(const Access& access) : access_(access) {}

  // With the certificates that are in force now. Valid until the next call, and null if OpenSSL
  // refuses them.
  ssl_ctx_st* Current();

 private:
  const Access& access_;
  std::shared_ptr<const TlsIdentity> identity_;
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace escrow::host
