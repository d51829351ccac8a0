// What an error of etcd says about the request that got it.
#pragma once

#include <cstdint>

#include "absl/status/status.h"

namespace escrow::host {

enum class EtcdFault : std::uint8_t {
  // The request or its user is at fault, and every member would say so.
  kOfRequest,
  // This member has refused it before proposing it. Another may take it.
  kMemberRefused,
  // Another member may do better, but the request may have taken effect, or may yet.
  kOutcomeUnknown,
};

EtcdFault FaultOf(const absl::Status& error);

// etcd has refused the call for its token, and done nothing.
bool AsksForLogin(const absl::Status& status);

}  // namespace escrow::host
