// How a producer or consumer talks to its broker.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "escrow/trace_context.h"

namespace escrow {

namespace sdk {
class Network;
}  // namespace sdk

inline constexpr std::chrono::milliseconds kDefaultCloseTimeout = std::chrono::seconds(10);

// All files are PEM. Naming any of them switches TLS on.
struct TlsOptions {
  bool enabled = false;
  // The authorities to trust. Empty means the system's.
  std::string ca_file;
  // For a broker that asks for a client certificate. Both or neither.
  std::string certificate_file;
  std::string key_file;
  // The name to expect in the broker's certificate. Empty means the host of its address.
  std::string server_name;
};

// Each time-out is from 1 ms to 24 hours. Files are read anew for each connection.
struct ConnectionOptions {
  // How long one address has to accept a connection and answer on it.
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(5);
  // How long a request may take, reconnects and retries included.
  std::chrono::milliseconds request_timeout = std::chrono::seconds(30);
  // Shown to operators as the author of decisions. At most 128 bytes. Empty means "host:pid".
  std::string client_name;
  // Set by the test kit, to reach its broker in place of `brokers`.
  std::shared_ptr<sdk::Network> network;
  // For a broker with access keys: the key, and its secret or a file that holds it.
  std::string access_key;
  std::string secret;
  std::string secret_file;
  TlsOptions tls;
  // Gives the calling thread's trace, for each message that is sent without a `traceparent`. It
  // must not throw. Handlers find the result in `Delivery::trace_context`.
  std::function<TraceContext()> trace_context;
};

}  // namespace escrow
