// `escrow-bench txn`. A transaction is a half, its reply, a commit and its reply.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "escrow/connection_options.h"
#include "tools/bench/report.h"

namespace escrow::bench {

struct TxnOptions {
  std::vector<std::string> brokers = {"127.0.0.1:8081"};
  ConnectionOptions connection;
  std::string topic = "bench";
  // Of the producers, and of the consumer.
  std::string group = "escrow-bench";
  // Over all connections.
  std::uint32_t in_flight = 256;
  std::uint32_t connections = 1;
  std::uint64_t size = 1024;
  std::chrono::milliseconds duration = std::chrono::seconds(5);
  bool consume = false;
  // "escrow" or "rocketmq".
  std::string protocol = "escrow";
};

Report RunTxn(const TxnOptions& options);

}  // namespace escrow::bench
