#include "broker/host/config/flags.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "broker/host/config/sources.h"
#include "common/spelling.h"
#include "common/units.h"

namespace escrow::host {
namespace {

using core::Millis;

// Adds a flag whose text `parse` reads and `format` writes, within [least, most].
template <typename Value>
CLI::Option* AddQuantity(CLI::App& app, const std::string& name, Value& value, Value least,
                         Value most, auto parse, auto format, const std::string& help) {
  const auto set = [=, &value](const std::string& text) {
    const absl::StatusOr<Value> parsed = parse(text);
    if (!parsed.ok()) throw CLI::ValidationError(name, std::string(parsed.status().message()));
    if (*parsed < least || *parsed > most) {
      throw CLI::ValidationError(name, "use " + format(least) + " to " + format(most));
    }
    value = *parsed;
  };
  return app.add_option_function<std::string>(name, set, help)->default_str(format(value));
}

CLI::Option* AddDuration(CLI::App& app, const std::string& name, Millis& value, Millis least,
                         Millis most, const std::string& help) {
  return AddQuantity(app, name, value, least, most, ParseDuration, FormatDuration, help)
      ->type_name("DURATION");
}

CLI::Option* AddSize(CLI::App& app, const std::string& name, std::uint64_t& value,
                     std::uint64_t least, std::uint64_t most, const std::string& help) {
  return AddQuantity(app, name, value, least, most, ParseByteSize, FormatByteSize, help)
      ->type_name("SIZE");
}

template <typename Count>
CLI::Option* AddCount(CLI::App& app, const std::string& name, Count& value, const std::string& help,
                      std::type_identity_t<Count> most = 1'000'000'000) {
  const auto parse = [](const std::string& text) -> absl::StatusOr<Count> {
    Count count = 0;
    if (absl::SimpleAtoi(text, &count)) return count;
    return absl::InvalidArgumentError("give a whole number");
  };
  const auto format = [](Count count) { return std::to_string(count); };
  return AddQuantity<Count>(app, name, value, 1, most, parse, format, help)->type_name("N");
}

void AddAddress(CLI::App& app, const std::string& name, std::optional<Address>& value,
                int least_port, const std::string& help) {
  const auto set = [=, &value](const std::string& text) {
    value = Address::Parse(text);
    if (!value || value->port < least_port)
      throw CLI::ValidationError(name, "write HOST:PORT, such as localhost:8081");
  };
  app.add_option_function<std::string>(name, set, help)->type_name("HOST:PORT");
}

CLI::Option* AddFile(CLI::App& app, const std::string& name, std::string& path,
                     const std::string& help) {
  return app.add_option(name, path, help)->type_name("FILE");
}

void Pair(CLI::Option* one, CLI::Option* other) {
  one->needs(other);
  other->needs(one);
}

void AddCheckFlags(CLI::App& app, core::Config& config) {
  constexpr Millis kLeast(1);
  constexpr Millis kMost = core::limits::kCheckWait;
  app.option_defaults()->group("Check-backs");
  AddDuration(app, "--check-after", config.check_after, Millis(0), kMost,
              "Wait for a decision before the first check");
  AddDuration(app, "--check-interval", config.check_interval, kLeast, kMost,
              "Wait after the first \"unknown\"; it doubles with each");
  AddDuration(app, "--check-interval-max", config.check_interval_max, kLeast, kMost,
              "Longest wait between checks");
  AddDuration(app, "--check-timeout", config.check_timeout, kLeast, kMost,
              "Silence that counts as \"unknown\"");
  AddCount(app, "--max-checks", config.max_checks, "Checks before a transaction is parked");
  app.add_option_function<std::string>(
         "--on-checks-exhausted",
         [&](const std::string& action) { config.roll_back_when_exhausted = action == "rollback"; },
         "What becomes of it then")
      ->check(CLI::IsMember({"park", "rollback"}))
      ->type_name("")
      ->default_str("park");
  AddDuration(app, "--rollback-grace", config.rollback_grace, Millis(0),
              core::limits::kRollbackGrace,
              "Wait for a commit after a \"roll back\" from a RocketMQ client that may be of "
              "another service");
}

void AddStorageFlags(CLI::App& app, runtime::Options& options) {
  app.option_defaults()->group("Storage");
  AddSize(app, "--segment-size", options.log.segment_size, 4 * kKiB, kGiB,
          "Size of each file of the log");
  runtime::RetentionOptions& retention = options.retention;
  AddDuration(app, "--retention", retention.age, Millis(1), std::chrono::years(100),
              "Keep messages and outcomes this long; what is still owed stays longer");
  AddSize(app, "--retention-size", retention.size, 64 * kKiB, 1024 * 1024 * kGiB,
          "Keep the log under this; if what is owed fills it, sends are refused")
      ->default_str("no limit");
  AddDuration(app, "--dedup-window", options.core.dedup_window, Millis(0), std::chrono::years(100),
              "Drop a second event with the same source and id for this long, within retention");
  AddSize(app, "--disk-reserve", retention.disk_reserve, kMiB, 1024 * kGiB,
          "Refuse sends with less free disk than this")
      ->default_str("a tenth, from 16MiB to 1GiB");
}

void AddLimitFlags(CLI::App& app, core::Config& config) {
  app.option_defaults()->group("Limits");
  app.add_flag_callback(
      "--no-auto-create", [&] { config.auto_create = false; },
      "Refuse topics and consumer groups that were not made with escrowctl");
  AddCount(app, "--max-pending", config.max_pending, "Undecided transactions in all");
  AddCount(app, "--max-pending-per-group", config.max_pending_per_group,
           "Undecided transactions of one producer group");
  AddCount(app, "--max-operations", config.max_operations, "Sends and acks of one transaction");
  AddCount(app, "--max-pending-operations", config.max_pending_operations,
           "Sends and acks of all undecided transactions");
  AddCount(app, "--max-branches", config.max_branches, "XA branches that are not finished",
           core::limits::kBranches);
  AddCount(app, "--max-held", config.max_held, "Messages that wait for their time or ordering key");
  AddCount(app, "--max-topics", config.max_topics, "Topics");
  AddCount(app, "--max-groups", config.max_subscriptions, "Pairs of consumer group and topic");
  AddCount(app, "--max-waiting-pulls", config.max_waiting_pulls, "Long polls at a time");
}

void AddClientFlags(CLI::App& app, ClientLimits& limits) {
  AddCount(app, "--max-connections", limits.connections, "Producers and consumers at a time");
  AddSize(app, "--request-memory", limits.request_memory, 64 * kMiB, 1024 * kGiB,
          "For connections and their unread requests; beyond it, calls are cut off");
}

void AddAccessFlags(CLI::App& app, AccessSettings& settings) {
  app.option_defaults()->group("Access");
  AddFile(app, "--access-file", settings.access_file,
          "The access keys and their rights, in TOML; SIGHUP reads it and the certificates anew");
  app.add_flag("--allow-anonymous", settings.allow_anonymous,
               "Listen beyond loopback without asking for credentials");
  CLI::Option* certificate = AddFile(app, "--tls-cert", settings.tls_cert,
                                     "The PEM certificate chain for TLS; default: self-signed");
  Pair(certificate, AddFile(app, "--tls-key", settings.tls_key, "Its PEM private key"));
  AddFile(app, "--tls-client-ca", settings.tls_client_ca,
          "Take only clients with a certificate from one of these PEM authorities");
  app.add_flag("--require-tls", settings.require_tls,
               "Refuse calls in plaintext; the default with keys beyond loopback");
  app.add_flag("--allow-plaintext", settings.allow_plaintext,
               "Take keys without TLS beyond loopback, where eavesdroppers can replay them");
}

void AddClusterFlags(CLI::App& app, ClusterSettings& settings, AccessSettings& access) {
  using std::chrono::minutes;
  using std::chrono::seconds;
  app.option_defaults()->group("Cluster");
  EtcdSettings& etcd = settings.etcd;
  CLI::Option* endpoints =
      app.add_option("--etcd", etcd.endpoints, "Be a node of a cluster that is kept in this etcd")
          ->delimiter(',')
          ->allow_extra_args(false)
          ->type_name("HOST:PORT,...");
  app.add_option("--cluster", settings.name, "The cluster's name")
      ->type_name("NAME")
      ->capture_default_str();
  app.add_option("--node", settings.node, "This node's name, for good")->type_name("NAME");
  AddFile(app, "--cluster-secret-file", settings.secret_file,
          "What the nodes know each other by; at least 16 bytes");
  AddCount(app, "--min-in-sync", settings.min_in_sync,
           "Refuse calls with fewer nodes in sync, the leader included");
  AddDuration(app, "--replica-timeout", settings.replica_timeout, Millis(500), minutes(5),
              "Give up on a node that is silent or behind for this long");
  AddDuration(app, "--leader-lease", settings.leader_lease, seconds(1), minutes(5),
              "Replace a silent leader after this long, in whole seconds");
  AddSize(app, "--scrub-rate", settings.scrub_rate, 64 * kKiB, 16 * kGiB,
          "Reread at most this much of the log a second, to find damage and mend it");
  AddDuration(app, "--scrub-period", settings.scrub_period, Millis(100), std::chrono::days(365),
              "Begin to reread the log at most this often, and at each start");
  Pair(AddFile(app, "--cluster-cert", access.cluster_cert,
               "The PEM client certificate for other nodes, reread on SIGHUP; default: --tls-cert"),
       AddFile(app, "--cluster-key", access.cluster_key, "Its PEM private key"));
  AddFile(app, "--etcd-ca", etcd.ca, "Speak TLS to etcd, and trust these PEM authorities");
  Pair(AddFile(app, "--etcd-cert", etcd.cert, "The PEM client certificate for etcd"),
       AddFile(app, "--etcd-key", etcd.key, "Its PEM private key"));
  Pair(app.add_option("--etcd-user", etcd.user, "Log in to etcd as this user")->type_name("NAME"),
       AddFile(app, "--etcd-password-file", etcd.password_file, "Its password"));
  // Or a broker that was meant to be a node would run alone.
  for (CLI::Option* option : app.get_options()) {
    if (option != endpoints && option->get_group() == "Cluster") option->needs(endpoints);
  }
}

void FitCheckIntervals(const CLI::App& app, core::Config& config) {
  if (config.check_interval <= config.check_interval_max) return;
  if (app.count("--check-interval") == 0) {
    config.check_interval = config.check_interval_max;
  } else if (app.count("--check-interval-max") == 0) {
    config.check_interval_max = config.check_interval;
  } else {
    throw CLI::ValidationError("--check-interval", "use at most --check-interval-max");
  }
}

// Retention deletes whole segments, so the size limit has to hold several.
void FitSegmentSize(const CLI::App& app, runtime::Options& options) {
  const std::uint64_t limit = options.retention.size;
  std::uint64_t& segment = options.log.segment_size;
  if (limit == 0) return;
  if (app.count("--segment-size") == 0) segment = std::min(segment, limit / 16);
  if (segment > limit / 4) {
    throw CLI::ValidationError("--retention-size", "use at least four times --segment-size");
  }
}

// Those that a variable or the file can set too.
std::vector<std::string> SettingNames(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::Option* option : app.get_options()) {
    const std::string& name = option->get_lnames().front();
    if (name != "help" && name != "version" && name != "check-config") names.push_back(name);
  }
  return names;
}

std::string Report(const Sources& sources) {
  std::string report;
  for (const auto& [name, given] : sources.given) {
    if (name != "config")
      absl::StrAppend(&report, AsTomlLine(name, given.values), "  # ", given.source, "\n");
  }
  return report;
}

// Adds where the faulty setting came from, or what an unknown flag may have meant.
std::string Explain(const CLI::App& app, const Sources& sources, const CLI::Error& error) {
  std::string what = Printable(error.what());
  for (const std::string& extra : app.remaining()) {
    if (!extra.starts_with("--")) continue;
    const std::string flag = extra.substr(2, extra.find('=') - 2);
    return absl::StrCat("--", absl::CHexEscape(flag), " is unknown; did you mean --",
                        FindNearest(flag, SettingNames(app)).name, "?");
  }
  for (const auto& [name, given] : sources.given) {
    if (what.starts_with("--" + name + ":"))
      return absl::StrCat(what, " (from ", given.source, ")");
  }
  return what;
}

int RefuseUsage(absl::string_view fault) {
  std::cerr << "escrow-broker: " << fault << "\nRun with --help for more information.\n";
  return 2;
}

}  // namespace

std::variant<Settings, int> ParseFlags(int argc, char** argv) {
  Settings settings;
  CLI::App app("Escrow, a transactional message broker.", "escrow-broker");
  app.get_formatter()->column_width(42);
  app.set_version_flag("--version", "escrow-broker " ESCROW_VERSION);
  app.add_option("--data-dir", settings.data_dir,
                 "Where the log and index are kept; made if missing")
      ->type_name("DIR")
      ->required();
  app.add_option("--listen", settings.listen, "The address to serve on; port 0 picks a free one")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  AddAddress(app, "--advertise", settings.advertise, 1, "Where other nodes reach this one");
  AddAddress(app, "--client-address", settings.client_address, 1,
             "Where RocketMQ's classic clients are sent, such as a load balancer; by default, "
             "where their connection arrived");
  AddAddress(app, "--metrics-listen", settings.metrics_listen, 0,
             "Serve /metrics, /healthz and /readyz here");
  app.add_option("--config", "A TOML file of settings, named as these flags are")
      ->type_name("FILE");
  bool check_config = false;
  app.add_flag("--check-config", check_config,
               "Check the settings and the files that they name, print them and exit");
  app.footer(
      "Each setting can also come from a variable, such as ESCROW_DATA_DIR, or from the file.\n"
      "A flag overrides a variable, and a variable overrides the file.");
  core::Config& config = settings.runtime.core;
  AddAccessFlags(app, settings.access);
  AddClusterFlags(app, settings.cluster, settings.access);
  AddCheckFlags(app, config);
  AddStorageFlags(app, settings.runtime);
  AddLimitFlags(app, config);
  AddClientFlags(app, settings.clients);
  const auto sources = GatherSettings(SettingNames(app), {argv + 1, argv + argc}, environ);
  if (!sources.ok()) return RefuseUsage(sources.status().message());
  try {
    app.parse(std::vector(sources->arguments.rbegin(), sources->arguments.rend()));
    FitCheckIntervals(app, config);
    FitSegmentSize(app, settings.runtime);
  } catch (const CLI::ParseError& error) {
    return error.get_exit_code() == 0 ? app.exit(error)
                                      : RefuseUsage(Explain(app, *sources, error));
  }
  if (check_config) settings.report = Report(*sources);
  return settings;
}

}  // namespace escrow::host
