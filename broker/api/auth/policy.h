// What the broker asks of every call before it serves it.
#pragma once

#include <memory>

#include "broker/api/auth/keyring.h"

namespace escrow::api {

struct AuthPolicy {
  bool requires_tls = false;
  // Null if no key is asked for.
  std::shared_ptr<const Keyring> keys;
};

}  // namespace escrow::api
