// What decides the answer to a client that asks where a topic is.
#pragma once

#include <optional>

#include "common/address.h"

namespace escrow::api::rocketmq {

struct RouteOptions {
  // Whether topics come into being on first use.
  bool auto_create = true;
  // Where the classic clients are sent. Unlike the gRPC clients, they never say which address they
  // dialled: no request has it, and Java's TLS names no server. Unset: where the connection
  // arrived, which is that address unless a load balancer or NAT lies between.
  std::optional<Address> client_address;
};

}  // namespace escrow::api::rocketmq
