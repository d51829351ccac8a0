// escrow-compare, which tools/compare.sh builds and runs. This file has the flags.
#include <sys/prctl.h>
#include <sys/wait.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <iostream>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "common/status_macros.h"
#include "tools/bench/compare/classic/contenders.h"
#include "tools/bench/compare/contenders/contenders.h"
#include "tools/bench/compare/machine.h"
#include "tools/bench/compare/orders/contenders.h"
#include "tools/bench/compare/output/json.h"
#include "tools/bench/compare/output/page.h"
#include "tools/bench/compare/output/tables.h"
#include "tools/bench/compare/rounds.h"
#include "tools/bench/compare/soak.h"
#include "tools/bench/flags.h"
#include "tools/bench/measure/run.h"
#include "tools/launcher/wait.h"

namespace escrow::bench {
namespace {

using Contenders = std::vector<std::unique_ptr<Contender>>;

Contenders ContendersOf(Table table, const CompareOptions& options, JavaLoad& load) {
  if (table == Table::kOrders) return NewOrderContenders(options);
  Contenders all;
  if (table == Table::kClassic) {
    all.push_back(NewEscrowRemoting(options, load));
    all.push_back(NewRocketMq(options, load, Flush::kSync));
    all.push_back(NewRocketMq(options, load, Flush::kAsync));
    all.push_back(NewRabbitMq(options, table));
    return all;
  }
  all.push_back(NewEscrow(options, "escrow"));
  all.push_back(NewEscrow(options, "unawaited"));
  all.push_back(NewEscrow(options, "rocketmq"));
  all.push_back(NewRabbitMq(options, table));
  all.push_back(NewPostgres(options));
  all.push_back(NewDiskLimit(options));
  all.push_back(NewGrpcLimit());
  return all;
}

bool HasRounds(const CompareOptions& options) {
  return std::ranges::any_of(AllRows(),
                             [&](const Row& row) { return IsChosen(options.rows, row.name); });
}

bool HasTable(const CompareOptions& options, Table table) {
  JavaLoad idle(options);
  return HasTurns(options, table, ContendersOf(table, options, idle));
}

bool HasRocketMq(const CompareOptions& options) {
  return HasJavaRows(options) && (IsChosen(options.contenders, "rocketmq-sync") ||
                                  IsChosen(options.contenders, "rocketmq-async"));
}

bool HasSoak(const CompareOptions& options) {
  return options.soak.count() > 0 && IsChosen(options.rows, kSoakRow) &&
         IsChosen(options.contenders, "escrow");
}

void Validate(const CompareOptions& options) {
  using namespace std::chrono_literals;
  if (options.duration < 10ms || options.duration > 1min)
    throw CLI::ValidationError("--duration", "use 10ms to 1m");
  if (options.soak != 0s && (options.soak < 1s || options.soak > 24h)) {
    throw CLI::ValidationError("--soak", "use 1s to 24h, or 0");
  }
  if (options.retention_size < 128 * kMiB || options.retention_size > 64 * kGiB) {
    throw CLI::ValidationError("--retention-size", "use 128MiB to 64GiB");
  }
  for (const Row& row : AllRows()) {
    if (row.workload.java && options.rocketmq_jars.empty() &&
        std::ranges::count(options.rows, row.name) > 0) {
      throw CLI::ValidationError("--rows", row.name + " needs --rocketmq-jars");
    }
  }
  if (HasRounds(options) && !HasTable(options, Table::kGeneral) &&
      !HasTable(options, Table::kClassic) && !HasTable(options, Table::kOrders)) {
    throw CLI::ValidationError("--contenders", "none of these takes any of these --rows");
  }
  if (!HasRounds(options) && !HasSoak(options)) {
    throw CLI::ValidationError("--rows", "soak needs the contender escrow, and a --soak above 0");
  }
}

void AddOptions(CLI::App& app, CompareOptions& options) {
  std::vector<std::string> rows;
  for (const Row& row : AllRows()) rows.push_back(row.name);
  rows.emplace_back(kSoakRow);
  std::set<std::string> contenders;
  JavaLoad idle(options);
  for (const Table table : {Table::kGeneral, Table::kClassic, Table::kOrders}) {
    for (const auto& each : ContendersOf(table, options, idle))
      contenders.insert(each->label().name);
  }
  app.add_option("--rows", options.rows, "Only these, separated by commas")
      ->delimiter(',')
      ->check(CLI::IsMember(rows));
  app.add_option("--contenders", options.contenders, "Only these, separated by commas")
      ->delimiter(',')
      ->check(CLI::IsMember(contenders));
  app.add_option("--rounds", options.rounds, "How often to measure each")
      ->check(CLI::Range(1, 100))
      ->capture_default_str();
  AddDuration(app, "--duration", options.duration, "Of each measurement");
  AddDuration(app, "--soak", options.soak, "Of the one long run; 0 leaves it out");
  AddSize(app, "--retention-size", options.retention_size,
          "The broker's, in the rows that recycle");
  app.add_option("--dir", options.directory,
                 "On the disk to measure; temporary directories go here")
      ->check(CLI::ExistingDirectory)
      ->capture_default_str();
  app.add_option("--broker-flag", options.broker_flags, "Passed on: --broker-flag=--name=value")
      ->allow_extra_args(false);
  app.add_option("--rocketmq-jars", options.rocketmq_jars,
                 "RocketMQ's client and servers, for the rows of the Java load")
      ->check(CLI::ExistingDirectory);
  app.callback([&options] { Validate(options); });
}

// One turn's data is deleted before the next turn, and the peers keep up to a GiB of log.
absl::Status CheckDisk(const CompareOptions& options) {
  const auto written_in = [](std::chrono::milliseconds time) -> std::uint64_t {
    return time.count() * kMiB / 2;
  };
  const std::uint64_t turn = std::max(written_in(options.duration), options.retention_size);
  const std::uint64_t soak = std::min(written_in(options.soak), kSoakRetention);
  // The Java load is slower, but its three brokers keep all that it sends.
  const std::uint64_t java =
      written_in(WarmUpTime(options) + (options.rounds * options.duration)) / 4;
  const std::uint64_t needed =
      2 * kGiB + std::max({HasRounds(options) ? turn : 0, HasSoak(options) ? soak : 0,
                           HasJavaRows(options) ? java : 0});
  std::error_code ignored;
  if (std::filesystem::space(options.directory, ignored).available < needed) {
    return absl::ResourceExhaustedError("this run needs " + FormatByteSize(needed) + " free in " +
                                        options.directory + "; give another --dir");
  }
  if (FileSystemOf(options.directory) == "tmpfs") {
    std::cerr << "escrow-compare: --dir is in memory, so a sync costs nothing\n";
  }
  return absl::OkStatus();
}

absl::Status MeasureTable(const CompareOptions& options, Table table,
                          std::optional<Comparison>& comparison) {
  JavaLoad load(options);
  const Contenders contenders = ContendersOf(table, options, load);
  if (!HasTurns(options, table, contenders)) return absl::OkStatus();
  ESCROW_ASSIGN_OR_RETURN(comparison, RunRounds(options, table, contenders, std::cerr));
  return absl::OkStatus();
}

// `results` keeps what was finished even if a later part fails.
absl::Status MeasureAll(Results& results) {
  const CompareOptions& options = results.options;
  if (HasRocketMq(options)) ESCROW_RETURN_IF_ERROR(CheckOnlyLoopback());
  ESCROW_RETURN_IF_ERROR(CheckDisk(options));
  CatchInterrupts();
  // A reader of the progress that goes away must not keep the directories from being removed.
  std::signal(SIGPIPE, SIG_IGN);
  // This process inherits the helpers that its servers leave behind, and waits for them to end.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const absl::Cleanup reap = [] {
    std::ignore = launcher::WaitUntil([] { return ::waitpid(-1, nullptr, WNOHANG) < 0; });
  };
  ESCROW_RETURN_IF_ERROR(MeasureTable(options, Table::kGeneral, results.comparison));
  ESCROW_RETURN_IF_ERROR(MeasureTable(options, Table::kOrders, results.orders));
  ESCROW_RETURN_IF_ERROR(MeasureTable(options, Table::kClassic, results.classic));
  if (HasSoak(options)) {
    ESCROW_ASSIGN_OR_RETURN(results.soak, RunSoak(options, std::cerr));
  }
  return absl::OkStatus();
}

void PrintTables(const Results& results) {
  if (results.comparison) std::cout << '\n' << ComparisonTables(*results.comparison);
  if (results.orders) std::cout << '\n' << OrdersTable(*results.orders);
  if (results.classic) std::cout << '\n' << ComparisonTables(*results.classic);
  if (results.soak) std::cout << '\n' << SoakTable(*results.soak);
}

absl::Status Compare(const CompareOptions& options, const std::string& page, bool json) {
  if (!page.empty()) ESCROW_RETURN_IF_ERROR(CheckPage(page));
  Results results{.options = options,
                  .date = absl::FormatTime("%Y-%m-%d", absl::Now(), absl::UTCTimeZone()),
                  .machine = DescribeMachine(options.directory)};
  absl::Status status = CatchAsStatus([&] { return MeasureAll(results); });
  if (!results.comparison && !results.orders && !results.classic && !results.soak) return status;
  if (json) {
    std::cout << ToJson(results);
  } else {
    PrintTables(results);
  }
  if (!page.empty()) status.Update(WritePage(page, results));
  return status;
}

}  // namespace

int CompareMain(int argc, char** argv) {
  CLI::App app("Measures Escrow beside RocketMQ, RabbitMQ, a PostgreSQL outbox, and bare limits.",
               "escrow-compare");
  app.footer("Exit codes: 0 measured, 1 failed, 2 bad usage.");
  CompareOptions options;
  AddOptions(app, options);
  bool json = false;
  app.add_flag("--json", json, "Print one JSON object in place of the tables");
  std::string page;
  app.add_option("--page", page, "Rewrite this page's marked blocks, and comparison.svg beside it")
      ->check(CLI::ExistingFile)
      ->excludes("--broker-flag");
  std::string serve_on;
  app.add_option(kServeGrpcFlag, serve_on)->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  if (!serve_on.empty()) {
    // As the broker does.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    ServeBareGrpc(serve_on);
    return kExitFailed;
  }
  const absl::Status status = Compare(options, page, json);
  if (status.ok()) return 0;
  std::cerr << "escrow-compare: " << status.message() << '\n';
  return absl::IsInvalidArgument(status) ? kExitUsage : kExitFailed;
}

}  // namespace escrow::bench

int main(int argc, char** argv) { return escrow::bench::CompareMain(argc, argv); }
