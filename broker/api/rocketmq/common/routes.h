// What decides the answer to a client that asks where a topic is.
#pragma once

#include <optional>

#include "common/address.h"

namespace escrow::api::rocketmq {

struct RouteOptions {
  // Whether topics come into being on first use.
  bool auto_create = true;
  // Unset: the address by which the client came, which works behind any NAT.
  std::optional<Address> advertised;
};

}  // namespace escrow::api::rocketmq
