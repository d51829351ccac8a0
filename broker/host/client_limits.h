// What all clients together may take of the broker before the core sees their requests.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/units.h"

namespace escrow::host {

struct ClientLimits {
  // The spare ones let operators in, and let a client that is one too many be told why.
  std::size_t sockets() const { return connections + 100; }

  // Open streams; each producer or consumer of the SDKs has one.
  std::size_t connections = 10'000;
  std::uint64_t request_memory = 512 * kMiB;
};

}  // namespace escrow::host
