// `escrow-bench batch`: transactions of many messages against plain sends, and what an open one
// costs others.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "escrow/connection_options.h"
#include "tools/bench/measure/report.h"

namespace escrow::bench {

struct BatchOptions {
  std::vector<std::string> brokers = {"127.0.0.1:8081"};
  ConnectionOptions connection;
  std::string topic = "bench";
  std::string group = "escrow-bench";
  // In each transaction.
  std::uint32_t messages = 100;
  // Transactions. Plain sends get as many messages in flight.
  std::uint32_t in_flight = 8;
  std::uint64_t size = 1024;
  // Of each of the four phases.
  std::chrono::milliseconds duration = std::chrono::seconds(3);
};

Report RunBatch(const BatchOptions& options);

}  // namespace escrow::bench
