// escrow-bench: load through the public SDKs. This file has the flags; each scenario has its own.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>

#include "common/units.h"
#include "escrow/errors.h"
#include "escrow/message.h"
#include "sdk-common/src/credentials.h"
#include "tools/bench/batch.h"
#include "tools/bench/cluster.h"
#include "tools/bench/failover.h"
#include "tools/bench/flags.h"
#include "tools/bench/measure/report.h"
#include "tools/bench/scale/scale.h"
#include "tools/bench/txn/txn.h"

namespace escrow::bench {
namespace {

// As escrowctl has them.
void AddCredentialFlags(CLI::App& command, ConnectionOptions& options) {
  const auto add = [&](const char* flag, std::string& target, const char* variable,
                       const char* help) {
    command.add_option(flag, target, help)->envname(variable);
  };
  add("--access-key", options.access_key, "ESCROW_ACCESS_KEY",
      "Its secret is in $ESCROW_SECRET or a file");
  add("--secret-file", options.secret_file, "ESCROW_SECRET_FILE", "Holds that secret");
  if (const char* secret = std::getenv("ESCROW_SECRET")) options.secret = secret;
  command.add_flag("--tls", options.tls.enabled, "Speak TLS; the next four imply it")
      ->envname("ESCROW_TLS");
  add("--tls-ca", options.tls.ca_file, "ESCROW_TLS_CA", "Authorities to trust, not the system's");
  add("--tls-server-name", options.tls.server_name, "ESCROW_TLS_SERVER_NAME",
      "The name to expect in the broker's certificate");
  add("--client-cert", options.tls.certificate_file, "ESCROW_CLIENT_CERT", "For mutual TLS");
  add("--client-key", options.tls.key_file, "ESCROW_CLIENT_KEY", "Its private key");
}

void AddBrokerFlag(CLI::App& command, std::vector<std::string>& brokers) {
  command.add_option("--broker", brokers, "Where the broker listens; several are tried in turn")
      ->type_name("HOST:PORT")
      ->delimiter(',')
      ->envname("ESCROW_BROKER")
      ->default_str(brokers.front());
}

void ValidateTxnFlags(const TxnOptions& options) {
  if (options.duration.count() == 0) throw CLI::ValidationError("--duration", "give at least 1ms");
  if (options.size > kMaxBodyBytes) {
    throw CLI::ValidationError("--size", "a body takes at most " + FormatByteSize(kMaxBodyBytes));
  }
  if (options.size * options.in_flight > kGiB) {
    throw CLI::ValidationError("--in-flight", "times --size is over 1GiB; lower one of them");
  }
  if (options.protocol != "escrow" && options.brokers.size() > 1) {
    throw CLI::ValidationError("--broker", "give one address with --protocol " + options.protocol);
  }
  if (options.protocol != "escrow" && options.rate > 0) {
    throw CLI::ValidationError("--rate", "works only with --protocol escrow");
  }
  if (options.unawaited && (options.protocol != "escrow" || options.rate > 0)) {
    throw CLI::ValidationError("--unawaited", "works only with --protocol escrow, and no --rate");
  }
  if (options.protocol == "remoting" && (!options.connection.access_key.empty() ||
                                         sdk::Credentials(options.connection.tls).uses_tls())) {
    throw CLI::ValidationError("--protocol", "the load of remoting has no TLS and no access key");
  }
  if (options.connections > options.in_flight) {
    throw CLI::ValidationError("--connections", "each needs a transaction; raise --in-flight");
  }
}

void AddTxnCommand(CLI::App& app, TxnOptions& options) {
  CLI::App& txn = *app.add_subcommand("txn", "Prepare and commit one message at a time, in a loop");
  AddBrokerFlag(txn, options.brokers);
  txn.add_option("--topic", options.topic, "The topic to fill")->capture_default_str();
  txn.add_option("--group", options.group, "The producer and consumer group")
      ->capture_default_str();
  txn.add_option("--in-flight", options.in_flight, "Transactions under way at once, in all")
      ->check(CLI::Range(1, 100'000))
      ->capture_default_str();
  txn.add_option(
         "--rate", options.rate,
         "Start this many a second, come what may; --in-flight, 16384 by default, may pile up")
      ->check(CLI::Range(1, 10'000'000));
  txn.add_option("--connections", options.connections, "Producers to spread them over")
      ->check(CLI::Range(1, 256))
      ->capture_default_str();
  AddSize(txn, "--size", options.size, "Of each body, such as 1024 or 64KiB");
  AddDuration(txn, "--duration", options.duration, "How long to start transactions");
  txn.add_option("--protocol", options.protocol, "What the producers speak")
      ->check(CLI::IsMember({"escrow", "rocketmq", "remoting"}))
      ->capture_default_str();
  txn.add_flag("--unawaited", options.unawaited,
               "Start the next transaction without awaiting the commit's reply");
  txn.add_flag("--consume", options.consume,
               "Consume meanwhile, and fail unless each committed message comes exactly once");
  AddCredentialFlags(txn, options.connection);
  txn.footer("--json prints one JSON object in place of the table.");
  txn.callback([&txn, &options] {
    if (options.rate > 0 && txn.count("--in-flight") == 0) {
      const std::uint64_t fitting = kGiB / std::max<std::uint64_t>(options.size, 1);
      options.in_flight =
          static_cast<std::uint32_t>(std::min<std::uint64_t>(kOpenLoopRoom, fitting));
    }
    ValidateTxnFlags(options);
  });
}

CLI::App& AddBatchCommand(CLI::App& app, BatchOptions& options) {
  CLI::App& batch =
      *app.add_subcommand("batch", "Compare transactions of many messages with plain sends");
  AddBrokerFlag(batch, options.brokers);
  batch.add_option("--topic", options.topic, "The topic to fill")->capture_default_str();
  batch.add_option("--group", options.group, "The producer group")->capture_default_str();
  batch.add_option("--messages", options.messages, "In each transaction")
      ->check(CLI::Range(1, 100'000))
      ->capture_default_str();
  batch.add_option("--in-flight", options.in_flight, "Transactions under way at once")
      ->check(CLI::Range(1, 256))
      ->capture_default_str();
  AddSize(batch, "--size", options.size, "Of each body");
  AddDuration(batch, "--duration", options.duration, "Of each of the four phases");
  AddCredentialFlags(batch, options.connection);
  batch.callback([&options] {
    const std::uint64_t messages = std::uint64_t{options.in_flight} * options.messages;
    if (messages <= 100'000 && options.size <= kGiB / messages) return;
    throw CLI::ValidationError("--in-flight",
                               "times --messages may be 100,000 messages of 1GiB in all");
  });
  return batch;
}

void AddScaleSizes(CLI::App& scale, ScaleOptions& options) {
  const auto add_count = [&](const char* name, std::uint32_t& value, int most, const char* help) {
    scale.add_option(name, value, help)->check(CLI::Range(1, most))->capture_default_str();
  };
  add_count("--pending", options.pending, 100'000'000, "Halves in `pending`");
  add_count("--parked", options.parked, 100'000'000, "Halves in `parked`");
  add_count("--topics", options.topics, 1'000'000, "Topics in `topics`");
  add_count("--connections", options.connections, 10'000, "In `connections` and `large-frames`");
  const auto add_size = [&](const char* name, std::uint64_t& value, std::uint64_t most,
                            const char* help) {
    const auto parse = [most](const std::string& text) -> absl::StatusOr<std::uint64_t> {
      absl::StatusOr<std::uint64_t> size = ParseByteSize(text);
      if (!size.ok() || (*size > 0 && *size <= most)) return size;
      return absl::InvalidArgumentError("use 1B to " + FormatByteSize(most));
    };
    AddQuantity(scale, name, value, parse, help)
        ->type_name("BYTES")
        ->default_str(FormatByteSize(value));
  };
  add_size("--size", options.size, 64 * kKiB, "Of an ordinary body");
  add_size("--large-size", options.large_size, kMaxBodyBytes,
           "Of a body in `fast-producer` and `large-frames`");
  add_size("--backlog", options.backlog, 1024 * kGiB,
           "Of the bodies in `backlog`; `catch-up` and `stuck-consumer` are owed a tenth");
  add_size("--retention-size", options.retention_size, 1024 * kGiB,
           "The broker's, in `fast-producer` and `soak`");
}

CLI::App& AddScaleCommand(CLI::App& app, ScaleOptions& options) {
  CLI::App& scale = *app.add_subcommand("scale", "Put a broker of its own under large loads");
  scale.add_option("SCENARIO", options.scenarios, "What to run; all of them if none is named")
      ->check(CLI::IsMember(ScenarioNames()));
  scale.add_option("--dir", options.directory, "Where to make the broker's temporary directory")
      ->check(CLI::ExistingDirectory)
      ->default_str("$TMPDIR or /tmp");
  scale.add_option("--broker-flag", options.broker_flags, "Passed on: --broker-flag=--name=value")
      ->allow_extra_args(false);
  AddScaleSizes(scale, options);
  AddDuration(scale, "--duration", options.duration, "Of each timed phase; `soak` has twelve");
  return scale;
}

CLI::App& AddFailoverCommand(CLI::App& app, FailoverOptions& options) {
  CLI::App& failover =
      *app.add_subcommand("failover", "Kill guarded producers, and time a colleague's settling");
  failover.add_option("--database", options.database, "Where to keep the table escrow_bench_guard")
      ->type_name("URL")
      ->default_str("a temporary SQLite file");
  failover
      .add_option("--transactions", options.transactions,
                  "Left committed by each, beside an open one")
      ->check(CLI::Range(0, 10'000))
      ->capture_default_str();
  failover.add_option("--rounds", options.rounds, "How many to kill")
      ->check(CLI::Range(1, 10'000))
      ->capture_default_str();
  failover.add_option("--victim-of", options.victim_of)->group("");
  return failover;
}

CLI::App& AddClusterCommand(CLI::App& app, ClusterOptions& options) {
  CLI::App& cluster = *app.add_subcommand(
      "cluster", "Compare three replicas with one broker, and time the loss of their leader");
  cluster.add_option("--dir", options.directory, "Where to make the temporary directories")
      ->check(CLI::ExistingDirectory)
      ->default_str("$TMPDIR or /tmp");
  cluster.add_option("--node-flag", options.node_flags, "Passed on: --node-flag=--name=value")
      ->allow_extra_args(false);
  cluster.add_option("--in-flight", options.load.in_flight, "Transactions under way at once")
      ->check(CLI::Range(1, 100'000))
      ->capture_default_str();
  AddSize(cluster, "--size", options.load.size, "Of each body");
  AddDuration(cluster, "--duration", options.load.duration,
              "Of each load; half of it with one in flight");
  cluster.add_option("--rounds", options.rounds, "How often to compare; the figures are medians")
      ->check(CLI::Range(0, 1000))
      ->capture_default_str();
  cluster.add_option("--kills", options.kills, "How often to kill the leader")
      ->check(CLI::Range(0, 1000))
      ->capture_default_str();
  cluster
      .add_option("--leases", options.state.leases, "Unacknowledged deliveries before the kills")
      ->check(CLI::Range(0, 2'000'000))
      ->capture_default_str();
  cluster.add_option("--pending", options.state.pending, "Undecided halves before the kills")
      ->check(CLI::Range(0, 2'000'000))
      ->capture_default_str();
  cluster.footer("It starts etcd, from Debian's etcd-server, and its brokers on loopback.");
  cluster.callback([&options] { ValidateTxnFlags(options.load); });
  return cluster;
}

int Present(const Report& report, bool json) {
  if (!report.figures.empty()) std::cout << (json ? report.ToJson() : report.ToTable());
  if (!report.warning.empty()) std::cerr << "escrow-bench: " << report.warning << '\n';
  if (report.status.ok()) return 0;
  std::cerr << "escrow-bench: " << report.status.message() << '\n';
  const ErrorKind kind = KindOf(report.status);
  if (kind == ErrorKind::kInvalidArgument) return kExitUsage;
  return kind == ErrorKind::kUnavailable ? kExitUnreachable : kExitFailed;
}

int Main(int argc, char** argv) {
  CLI::App app("Measures an Escrow broker through the public SDKs.", "escrow-bench");
  app.set_version_flag("--version", ESCROW_VERSION);
  app.footer("Exit codes: 0 done, 1 failed, 2 bad usage, 3 broker unreachable.");
  app.require_subcommand(1);
  app.fallthrough();
  bool json = false;
  app.add_flag("--json", json, "Print one JSON object");
  TxnOptions txn;
  AddTxnCommand(app, txn);
  BatchOptions batch;
  const CLI::App& batch_command = AddBatchCommand(app, batch);
  ScaleOptions scale;
  const CLI::App& scale_command = AddScaleCommand(app, scale);
  FailoverOptions failover;
  const CLI::App& failover_command = AddFailoverCommand(app, failover);
  ClusterOptions cluster;
  const CLI::App& cluster_command = AddClusterCommand(app, cluster);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  if (batch_command.parsed()) return Present(RunBatch(batch), json);
  if (cluster_command.parsed()) return Present(RunCluster(cluster), json);
  if (failover_command.parsed()) return Present(RunFailover(failover), json);
  return Present(scale_command.parsed() ? RunScale(scale) : RunTxn(txn), json);
}

}  // namespace
}  // namespace escrow::bench

int main(int argc, char** argv) { return escrow::bench::Main(argc, argv); }
