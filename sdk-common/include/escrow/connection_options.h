// How a producer or consumer talks to its broker.
#pragma once

#include <chrono>
#include <memory>
#include <string>

namespace escrow {

namespace sdk {
class Network;
}  // namespace sdk

inline constexpr std::chrono::milliseconds kDefaultCloseTimeout = std::chrono::seconds(10);

// Each time-out is from 1 ms to 24 hours.
struct ConnectionOptions {
  // How long one address has to accept a connection and answer on it.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(5);
  // How long a request may take, reconnects and retries included.
  std::chrono::milliseconds request_timeout = std::chrono::seconds(30);
  // Shown to operators as the author of decisions. At most 128 bytes. Empty means "host:pid".
  std::string client_name;
  // Set by the test kit, to reach its broker in place of `brokers`.
  std::shared_ptr<sdk::Network> network;
};

}  // namespace escrow
