// The members of etcd, as --etcd names them.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "broker/host/config/settings.h"
#include "common/address.h"

namespace escrow::host {

struct EtcdEndpoint {
  Address address;
  bool uses_tls = false;
};

absl::StatusOr<std::vector<EtcdEndpoint>> EndpointsOf(const EtcdSettings& settings);

}  // namespace escrow::host
