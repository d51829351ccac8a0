// escrow-compare, which tools/compare.sh builds and runs. This file has the flags.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <iostream>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "common/status_macros.h"
#include "tools/bench/compare/contenders.h"
#include "tools/bench/compare/json.h"
#include "tools/bench/compare/machine.h"
#include "tools/bench/compare/page.h"
#include "tools/bench/compare/rounds.h"
#include "tools/bench/compare/sandbox.h"
#include "tools/bench/compare/soak.h"
#include "tools/bench/compare/tables.h"
#include "tools/bench/flags.h"
#include "tools/bench/grpc_tuning.h"
#include "tools/bench/run.h"

namespace escrow::bench {
namespace {

using Contenders = std::vector<std::unique_ptr<Contender>>;

Contenders AllContenders(const CompareOptions& options) {
  Contenders all;
  all.push_back(NewEscrow(options, "escrow"));
  all.push_back(NewEscrow(options, "rocketmq"));
  all.push_back(NewRabbitMq(options));
  all.push_back(NewPostgres(options));
  all.push_back(NewDiskLimit(options));
  all.push_back(NewGrpcLimit(options));
  return all;
}

bool HasRounds(const CompareOptions& options) {
  return std::ranges::any_of(AllRows(),
                             [&](const Row& row) { return IsChosen(options.rows, row.name); });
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
  if (!HasRounds(options) && !HasSoak(options)) {
    throw CLI::ValidationError("--rows", "soak needs the contender escrow, and a --soak above 0");
  }
}

void AddOptions(CLI::App& app, CompareOptions& options) {
  std::vector<std::string> rows;
  for (const Row& row : AllRows()) rows.push_back(row.name);
  rows.emplace_back(kSoakRow);
  std::vector<std::string> contenders;
  for (const auto& contender : AllContenders(options))
    contenders.push_back(contender->label().name);
  app.add_option("--rows", options.rows, "Only these, separated by commas")
      ->delimiter(',')
      ->check(CLI::IsMember(rows));
  app.add_option("--contenders", options.contenders, "Only these, separated by commas")
      ->delimiter(',')
      ->check(CLI::IsMember(contenders));
  app.add_option("--rounds", options.rounds, "How often to measure each")
      ->check(CLI::Range(1, 100))
      ->capture_default_str();
  AddQuantity(app, "--duration", options.duration, ParseDuration, "Of each measurement")
      ->type_name("TIME")
      ->default_str(FormatDuration(options.duration));
  AddQuantity(app, "--soak", options.soak, ParseDuration, "Of the one long run; 0 leaves it out")
      ->type_name("TIME")
      ->default_str(FormatDuration(options.soak));
  AddQuantity(app, "--retention-size", options.retention_size, ParseByteSize,
              "The broker's, in the rows that recycle")
      ->type_name("BYTES")
      ->default_str(FormatByteSize(options.retention_size));
  app.add_option("--dir", options.directory,
                 "On the disk to measure; temporary directories go here")
      ->check(CLI::ExistingDirectory)
      ->capture_default_str();
  app.add_option("--broker-flag", options.broker_flags, "Passed on: --broker-flag=--name=value")
      ->allow_extra_args(false);
  app.callback([&options] { Validate(options); });
}

// One turn's data is deleted before the next turn, and the peers keep up to a GiB of log.
absl::Status CheckDisk(const CompareOptions& options) {
  const auto written_in = [](std::chrono::milliseconds time) -> std::uint64_t {
    return time.count() * kMiB / 2;
  };
  const std::uint64_t turn = std::max(written_in(options.duration), options.retention_size);
  const std::uint64_t soak = std::min(written_in(options.soak), kSoakRetention);
  const std::uint64_t needed =
      2 * kGiB + std::max(HasRounds(options) ? turn : 0, HasSoak(options) ? soak : 0);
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

// `results` keeps the rounds even if the soak fails.
absl::Status MeasureAll(Results& results) {
  const CompareOptions& options = results.options;
  ESCROW_RETURN_IF_ERROR(CheckDisk(options));
  CatchInterrupts();
  // A reader of the progress that goes away must not keep the directories from being removed.
  std::signal(SIGPIPE, SIG_IGN);
  const Orphanage orphanage;
  if (HasRounds(options)) {
    ESCROW_ASSIGN_OR_RETURN(results.comparison,
                            RunRounds(options, AllContenders(options), std::cerr));
  }
  if (HasSoak(options)) {
    ESCROW_ASSIGN_OR_RETURN(results.soak, RunSoak(options, std::cerr));
  }
  return absl::OkStatus();
}

void PrintTables(const Results& results) {
  if (results.comparison) {
    std::cout << '\n'
              << RatesTable(*results.comparison) << '\n'
              << TargetsTable(*results.comparison);
  }
  if (results.soak) std::cout << '\n' << SoakTable(*results.soak);
}

// The brokers would inherit them, and the page says that they have their defaults.
void ForgetEscrowVariables() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    if (variable.starts_with("ESCROW_")) names.emplace_back(variable.substr(0, variable.find('=')));
  }
  for (const std::string& name : names) ::unsetenv(name.c_str());
}

absl::Status Compare(const CompareOptions& options, const std::string& page, bool json) {
  if (!page.empty()) ESCROW_RETURN_IF_ERROR(CheckPage(page));
  Results results{.options = options,
                  .date = absl::FormatTime("%Y-%m-%d", absl::Now(), absl::UTCTimeZone()),
                  .machine = DescribeMachine(options.directory)};
  absl::Status status = MeasureAll(results);
  if (!results.comparison && !results.soak) return status;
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
  CLI::App app("Measures Escrow beside RabbitMQ, a PostgreSQL outbox, and the bare disk and gRPC.",
               "escrow-compare");
  app.footer("Exit codes: 0 measured, whether or not the targets are met; 1 failed; 2 bad usage.");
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
    IgnoreLockOrder();
    ServeBareGrpc(serve_on);
    return kExitFailed;
  }
  ForgetEscrowVariables();
  TuneGrpcForClients();
  const absl::Status status = Compare(options, page, json);
  if (status.ok()) return 0;
  std::cerr << "escrow-compare: " << status.message() << '\n';
  return absl::IsInvalidArgument(status) ? kExitUsage : kExitFailed;
}

}  // namespace escrow::bench

int main(int argc, char** argv) { return escrow::bench::CompareMain(argc, argv); }
