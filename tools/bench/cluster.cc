#include "tools/bench/cluster.h"

#include <algorithm>
#include <array>
#include <deque>
#include <random>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "escrow/producer.h"
#include "tools/bench/broker/local_broker.h"
#include "tools/bench/broker/probe.h"
#include "tools/bench/measure/run.h"
#include "tools/launcher/etcd.h"

namespace escrow::bench {
namespace {

class ThreeNodes {
 public:
  static constexpr std::size_t kNodes = 3;

  struct Leader {
    bool operator==(const Leader&) const = default;

    std::size_t number = 0;
    std::uint64_t epoch = 0;
  };

  explicit ThreeNodes(const ClusterOptions& options)
      : dir_(options.directory), etcd_({.parent = options.directory}) {
    const std::string secret_file = dir_.path() / "secret";
    std::random_device random;
    launcher::WriteFile(
        secret_file, absl::StrCat("bench-", random(), "-", random(), "-", random(), "-", random()));
    for (const launcher::ReservedPort& port : ports_) {
      std::vector<std::string> flags = options.node_flags;
      flags.insert(flags.end(),
                   {"--etcd=" + etcd_.endpoints(), absl::StrCat("--node=n", nodes_.size()),
                    "--listen=" + port.address(), "--cluster-secret-file=" + secret_file});
      nodes_.emplace_back(options.directory, flags);
    }
    // If this fails, AwaitLeader() does, with the node's log.
    Probe first(node(0).address());
    static_cast<void>(
        launcher::WaitUntil([&] { return WasInterrupted() || first.InitCluster().ok(); }));
  }

  // The numbers go round.
  LocalBroker& node(std::size_t number) { return nodes_.at(number % kNodes); }

  // Only one that serves with every node in sync.
  std::optional<Leader> FindLeader() {
    for (std::size_t i = 0; i < kNodes && node(i).running(); ++i) {
      if (const auto epoch = Probe(node(i).address()).EpochIfLeading(kNodes))
        return Leader{i, *epoch};
    }
    return std::nullopt;
  }

  absl::StatusOr<Leader> AwaitLeader() {
    std::optional<Leader> leader;
    if (!launcher::WaitUntil([&] { return WasInterrupted() || (leader = FindLeader()); })) {
      return absl::InternalError("the three nodes did not get in sync" + node(0).LogTail());
    }
    if (!leader) return absl::CancelledError("interrupted");
    return *leader;
  }

  // One that has restarted is in sync before it has rebuilt its state, and only its log tells.
  absl::Status AwaitReadyFollowers(Leader leader) {
    for (const std::size_t follower : {leader.number + 1, leader.number + 2}) {
      const auto is_ready = [&] {
        const std::string log = node(follower).log();
        return WasInterrupted() ||
               log.find("Ready to lead", log.rfind("This is node")) != std::string::npos;
      };
      if (!launcher::WaitUntil(is_ready))
        return absl::InternalError("a follower did not get ready" + node(follower).LogTail());
    }
    return absl::OkStatus();
  }

 private:
  const launcher::TempDir dir_;
  const launcher::Etcd etcd_;
  const std::array<launcher::ReservedPort, kNodes> ports_;
  std::deque<LocalBroker> nodes_;
};

absl::StatusOr<double> RateAt(const LocalBroker& broker, TxnOptions load) {
  load.brokers = {broker.address()};
  const Report report = RunTxn(load);
  ESCROW_RETURN_IF_ERROR(report.status);
  return *report.Find("per_second");
}

// What one round has measured where the clients connect.
struct Speed {
  double per_second = 0;
  // Of a transaction, with one in flight.
  double serial_ms = 0;
};

absl::StatusOr<Speed> SpeedAt(const LocalBroker& broker, const TxnOptions& load) {
  TxnOptions serial = load;
  serial.in_flight = 1;
  serial.duration = std::max(load.duration / 2, std::chrono::milliseconds(1));
  ESCROW_ASSIGN_OR_RETURN(const double serial_rate, RateAt(broker, serial));
  ESCROW_ASSIGN_OR_RETURN(const double rate, RateAt(broker, load));
  if (WasInterrupted()) return absl::CancelledError("interrupted");
  return Speed{.per_second = rate, .serial_ms = 1000 / serial_rate};
}

// Each place gets new servers, so that none pays for what an earlier load has left to do.
absl::StatusOr<Speed> SpeedOfThree(const ClusterOptions& options, bool at_leader) {
  ThreeNodes cluster(options);
  ESCROW_ASSIGN_OR_RETURN(const auto leader, cluster.AwaitLeader());
  ESCROW_ASSIGN_OR_RETURN(const Speed speed,
                          SpeedAt(cluster.node(leader.number + (at_leader ? 0 : 1)), options.load));
  if (cluster.FindLeader() == leader) return speed;
  return absl::InternalError(
      "a node fell out of sync under the load, so the rate is not that of three; try "
      "--node-flag=--replica-timeout=10s");
}

double MedianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// A machine's speed drifts, so a cluster is compared with the single broker of its own round.
absl::Status CompareSpeeds(const ClusterOptions& options, Report& report) {
  std::vector<std::pair<std::string, std::vector<double>>> samples;
  for (std::uint32_t round = 0; round < options.rounds; ++round) {
    std::size_t rank = 0;
    const auto add = [&](const std::string& name, double value) {
      if (round == 0) samples.push_back({name, {}});
      samples[rank++].second.push_back(value);
    };
    ESCROW_ASSIGN_OR_RETURN(const Speed single,
                            SpeedAt(LocalBroker(options.directory, {}), options.load));
    add("single_per_second", single.per_second);
    add("single_serial_ms", single.serial_ms);
    for (const std::string name : {"leader", "follower"}) {
      ESCROW_ASSIGN_OR_RETURN(const Speed speed, SpeedOfThree(options, name == "leader"));
      add(name + "_per_second", speed.per_second);
      add(name + "_percent", 100 * speed.per_second / single.per_second);
      add(name + "_serial_ms", speed.serial_ms);
      add(name + "_serial_ratio", speed.serial_ms / single.serial_ms);
    }
  }
  for (const auto& [name, values] : samples) {
    report.figures.push_back({name, MedianOf(values)});
    if (!name.ends_with("_percent") && !name.ends_with("_ratio")) continue;
    const auto [least, most] = std::ranges::minmax(values);
    report.figures.insert(report.figures.end(), {{name + "_min", least}, {name + "_max", most}});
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
absl::StatusOr<double> TimeOneKill(ThreeNodes& cluster, const TxnOptions& load) {
  ESCROW_ASSIGN_OR_RETURN(const auto leader, cluster.AwaitLeader());
  ProducerOptions options{.group = load.group};
  for (std::size_t i = 0; i < ThreeNodes::kNodes; ++i) {
    options.brokers.push_back(cluster.node(leader.number + i).address());
  }
  ESCROW_ASSIGN_OR_RETURN(Producer producer, Producer::Connect(options));
  ESCROW_RETURN_IF_ERROR(CommitOne(producer, load));
  const Clock::time_point killed_at = Clock::now();
  cluster.node(leader.number).Kill();
  ESCROW_RETURN_IF_ERROR(CommitOne(producer, load));
  const std::chrono::duration<double, std::milli> away = Clock::now() - killed_at;
  cluster.node(leader.number).Start();
  return away.count();
}

// Each new leader has a second's full load behind it.
absl::Status TimeKills(const ClusterOptions& options, Report& report) {
  ThreeNodes cluster(options);
  TxnOptions burst = options.load;
  burst.duration = std::min(burst.duration, std::chrono::milliseconds(1000));
  ESCROW_ASSIGN_OR_RETURN(const auto first, cluster.AwaitLeader());
  ESCROW_RETURN_IF_ERROR(BuildUp(cluster.node(first.number).address(), options.state));
  std::vector<double> times;
  while (times.size() < options.kills && !WasInterrupted()) {
    ESCROW_ASSIGN_OR_RETURN(const auto leader, cluster.AwaitLeader());
    ESCROW_RETURN_IF_ERROR(cluster.AwaitReadyFollowers(leader));
    ESCROW_RETURN_IF_ERROR(RateAt(cluster.node(leader.number), burst).status());
    ESCROW_ASSIGN_OR_RETURN(const double away, TimeOneKill(cluster, options.load));
    times.push_back(away);
  }
  if (times.empty()) return absl::OkStatus();
  std::ranges::sort(times);
  report.figures.insert(report.figures.end(), {{"kills", std::uint64_t{times.size()}},
                                               {"failover_min_ms", times.front()},
                                               {"failover_p50_ms", times[times.size() / 2]},
                                               {"failover_max_ms", times.back()}});
  if (WasInterrupted()) return absl::OkStatus();
  ESCROW_ASSIGN_OR_RETURN(const auto last, cluster.AwaitLeader());
  return ExpectKept(cluster.node(last.number).address(), options.state);
}

}  // namespace

Report RunCluster(const ClusterOptions& options) {
  CatchInterrupts();
  Report report;
  report.status = CatchAsStatus([&] {
    ESCROW_RETURN_IF_ERROR(CompareSpeeds(options, report));
    return options.kills > 0 ? TimeKills(options, report) : absl::OkStatus();
  });
  return report;
}

}  // namespace escrow::bench
