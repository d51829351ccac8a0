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

  // They let operators in, and let a client that is one too many be told why.
  static constexpr std::size_t kSpareSockets = 100;
  // Never given to clients: 256 for the index, and the rest for the log, the metrics port, other
  // nodes and gRPC itself.
  static constexpr std::size_t kOwnDescriptors = 384;

  std::size_t sockets() const { return connections + kSpareSockets; }
  // Those of them that have not said anything yet.
  std::size_t silent_sockets() const { return std::min<std::size_t>(sockets() / 2, 1024); }

  // The shares of `request_memory`: gRPC's for connections, calls and bytes that are arriving, the
  // front door's for parsed requests, and the core's for waiting pulls.
  std::uint64_t transport_memory() const { return request_memory / 8 * 5; }
  std::uint64_t parsed_memory() const { return request_memory / 8; }
  std::uint64_t pull_memory() const { return request_memory / 4; }

  // Open streams; each producer or consumer of the SDKs has one.
  std::size_t connections = 10'000;
  std::uint64_t request_memory = 512 * kMiB;
};

}  // namespace escrow::host
