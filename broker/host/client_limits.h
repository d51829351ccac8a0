// What all clients together may take of the broker before the core sees their requests.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "common/units.h"

namespace escrow::host {

struct ClientLimits {
  // For the first byte, and again for the handshakes of TLS and HTTP/2.
  static constexpr std::chrono::milliseconds kHandshakeTime = std::chrono::seconds(10);

  // The spare ones let operators in, and let a client that is one too many be told why.
  std::size_t sockets() const { return connections + 100; }
  // Those of them that have not said anything yet.
  std::size_t silent_sockets() const { return std::min<std::size_t>(sockets() / 2, 1024); }

  // Open streams; each producer or consumer of the SDKs has one.
  std::size_t connections = 10'000;
  std::uint64_t request_memory = 512 * kMiB;
};

}  // namespace escrow::host
