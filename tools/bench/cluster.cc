#include "tools/bench/cluster.h"

#include <algorithm>

#include "common/status_macros.h"
#include "escrow/producer.h"
#include "tools/bench/local_cluster.h"
#include "tools/bench/run.h"

namespace escrow::bench {
namespace {

absl::StatusOr<double> RateAt(const BrokerChild& broker, TxnOptions load) {
  load.brokers = {broker.address()};
  const Report report = RunTxn(load);
  ESCROW_RETURN_IF_ERROR(report.status);
  return *report.Find("per_second");
}

absl::StatusOr<double> SingleRate(const std::filesystem::path& parent, const TxnOptions& load) {
  BrokerChild broker;
  ESCROW_RETURN_IF_ERROR(broker.Start(parent, {}));
  return RateAt(broker, load);
}

absl::Status CompareRates(const std::filesystem::path& parent, const ClusterOptions& options,
                          Report& report) {
  ESCROW_ASSIGN_OR_RETURN(const double single, SingleRate(parent, options.load));
  LocalCluster cluster;
  ESCROW_RETURN_IF_ERROR(cluster.Start(parent, options.node_flags));
  report.figures.push_back({"single_per_second", single});
  for (const bool at_leader : {true, false}) {
    ESCROW_ASSIGN_OR_RETURN(const std::size_t leader, cluster.AwaitLeader());
    const std::uint64_t epoch = cluster.epoch();
    ESCROW_ASSIGN_OR_RETURN(const double rate,
                            RateAt(cluster.node(at_leader ? leader : leader + 1), options.load));
    if (cluster.WholeLeader() != leader || cluster.epoch() != epoch) {
      return absl::InternalError(
          "a node fell out of sync under the load, so the rate is not that of "
          "three; try --node-flag=--replica-timeout=10s");
    }
    const std::string name = at_leader ? "leader" : "follower";
    report.figures.insert(report.figures.end(),
                          {{name + "_per_second", rate}, {name + "_percent", 100 * rate / single}});
  }
  return absl::OkStatus();
}

absl::Status CommitOne(Producer& producer, const TxnOptions& load) {
  return producer
      .SendInTransaction({.topic = load.topic, .body = RandomBody(load.size)},
                         [](const std::string&) { return Commit(); })
      .status();
}

// From the kill until a transaction that began after it is committed, by a client of the leader.
absl::StatusOr<double> TimeOneKill(LocalCluster& cluster, const TxnOptions& load) {
  ESCROW_ASSIGN_OR_RETURN(const std::size_t leader, cluster.AwaitLeader());
  ProducerOptions options{.group = load.group};
  for (std::size_t i = 0; i < LocalCluster::kNodes; ++i) {
    options.brokers.push_back(cluster.node(leader + i).address());
  }
  ESCROW_ASSIGN_OR_RETURN(Producer producer, Producer::Connect(options));
  ESCROW_RETURN_IF_ERROR(CommitOne(producer, load));
  const Clock::time_point killed_at = Clock::now();
  cluster.node(leader).Kill();
  ESCROW_RETURN_IF_ERROR(CommitOne(producer, load));
  const std::chrono::duration<double, std::milli> away = Clock::now() - killed_at;
  ESCROW_RETURN_IF_ERROR(cluster.node(leader).StartAgain());
  return away.count();
}

// Each new leader has a second's full load to recover.
absl::Status TimeKills(const std::filesystem::path& parent, const ClusterOptions& options,
                       Report& report) {
  LocalCluster cluster;
  ESCROW_RETURN_IF_ERROR(cluster.Start(parent, options.node_flags));
  TxnOptions burst = options.load;
  burst.duration = std::min(burst.duration, std::chrono::milliseconds(1000));
  std::vector<double> times;
  while (times.size() < options.kills && !WasInterrupted()) {
    ESCROW_ASSIGN_OR_RETURN(const std::size_t leader, cluster.AwaitLeader());
    ESCROW_RETURN_IF_ERROR(RateAt(cluster.node(leader), burst).status());
    ESCROW_ASSIGN_OR_RETURN(const double away, TimeOneKill(cluster, options.load));
    times.push_back(away);
  }
  if (times.empty()) return absl::OkStatus();
  std::ranges::sort(times);
  report.figures.insert(report.figures.end(), {{"kills", std::uint64_t{times.size()}},
                                               {"failover_min_ms", times.front()},
                                               {"failover_p50_ms", times[times.size() / 2]},
                                               {"failover_max_ms", times.back()}});
  return absl::OkStatus();
}

}  // namespace

Report RunCluster(const ClusterOptions& options) {
  CatchInterrupts();
  std::error_code no_temp;
  const std::filesystem::path parent = options.directory.empty()
                                           ? std::filesystem::temp_directory_path(no_temp)
                                           : std::filesystem::path(options.directory);
  Report report;
  report.status = CompareRates(parent, options, report);
  if (report.status.ok() && options.kills > 0) report.status = TimeKills(parent, options, report);
  return report;
}

}  // namespace escrow::bench
