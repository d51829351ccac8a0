// A caller, as the headers of a gRPC call describe it.
#pragma once

#include <string>

#include "broker/api/rocketmq/common/caller.h"
#include "broker/api/rocketmq/grpc/conversions.h"

namespace escrow::api::rocketmq {

struct GrpcCaller : Caller {
  void TakeHeader(absl::string_view name, absl::string_view value);
  Refusal Validate() const;

  // With the namespace of the header, if it has none of its own.
  Resource Qualified(const rmq::Resource& resource) const;
  std::string NativeName(const rmq::Resource& resource) const {
    return Qualified(resource).NativeName();
  }

  std::string name_space;
  // The clients for Node, C# and Rust leave gRPC's limit on what they receive at 4 MiB.
  bool has_receive_limit = false;
  // Rust's hands a compressed body to the application as it is.
  bool decompresses = true;
  // Why it is not admitted.
  Refusal unauthenticated;
};

}  // namespace escrow::api::rocketmq
