// The settings of `escrow-bench txn`.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "escrow/connection_options.h"

namespace escrow::bench {

// The default of `in_flight` at a fixed rate.
inline constexpr std::uint32_t kOpenLoopRoom = 16384;

struct TxnOptions {
  std::vector<std::string> brokers = {"127.0.0.1:8081"};
  ConnectionOptions connection;
  std::string topic = "bench";
  // Of the producers, and of the consumer.
  std::string group = "escrow-bench";
  // Over all connections.
  std::uint32_t in_flight = 256;
  std::uint32_t connections = 1;
  // Transactions to start each second, of which `in_flight` may pile up. With 0, each starts when
  // another ends.
  std::uint32_t rate = 0;
  std::uint64_t size = 1024;
  std::chrono::milliseconds duration = std::chrono::seconds(5);
  bool consume = false;
  // A transaction starts once the commit before it has been queued, rather than confirmed.
  bool unawaited = false;
  // "escrow", "rocketmq" or "remoting".
  std::string protocol = "escrow";
};

}  // namespace escrow::bench
