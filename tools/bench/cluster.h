// What replication costs, and how long a cluster is away when its leader dies.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/bench/large_state.h"
#include "tools/bench/measure/report.h"
#include "tools/bench/txn/txn.h"

namespace escrow::bench {

struct ClusterOptions {
  // Empty: the system's temporary directory.
  std::string directory;
  std::vector<std::string> node_flags;
  // Its brokers are ignored.
  TxnOptions load{.duration = std::chrono::seconds(2)};
  std::uint32_t rounds = 5;
  std::uint32_t kills = 5;
  // What the cluster holds by then.
  LargeState state;
};

Report RunCluster(const ClusterOptions& options);

}  // namespace escrow::bench
