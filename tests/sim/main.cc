// Runs seeds of the simulation.
#include <glog/logging.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>
#include <span>
#include <vector>

#include "absl/strings/str_format.h"
#include "tests/sim/simulation.h"

namespace escrow::sim {
namespace {

struct Arguments {
  std::uint64_t first = 1;
  std::uint64_t seeds = 1000;
  bool cluster = false;
  bool trace = false;
  bool require_coverage = false;
  bool ignore_rules = false;
  bool fail_fast = false;
};

// A few hundred seeds that miss one of these have stopped testing something.
constexpr std::array kExpected{"CONFLICT",
                               "LIMIT_REACHED",
                               "RETRY_LATER",
                               "STALE_ID",
                               "STORAGE_FULL",
                               "ack of a lost lease",
                               "check",
                               "client death",
                               "clock jump",
                               "crash in recovery",
                               "crash in retention",
                               "crash that keeps the page cache",
                               "decision on a short disk",
                               "committed ack",
                               "release by a rollback",
                               "FENCED",
                               "LEASE_LOST",
                               "INCOMPLETE",
                               "dead letter",
                               "delayed message",
                               "duplicate event",
                               "filtered delivery",
                               "message held back by its key",
                               "ordered delivery",
                               "delivery behind a held message",
                               "recall",
                               "redrive",
                               "redriven delivery",
                               "ordered delivery after a redrive",
                               "discard",
                               "dismissed conflict",
                               "letter of a deleted topic",
                               "crash on a batch",
                               "dead letter of a crash",
                               "seek",
                               "send behind one that was turned away",
                               "deleted position",
                               "resend",
                               "forgotten filter",
                               "look by hand",
                               "selector",
                               "selector that leaves the rest",
                               "delivery before its expiry",
                               "expiry",
                               "expiry without a consumer",
                               "redriven after its expiry",
                               "wait for another filter",
                               "group with skipped messages",
                               "group that keeps what no filter wants",
                               "failed write or sync",
                               "forced decision",
                               "group with expired messages",
                               "late request",
                               "lost index",
                               "lost reply",
                               "lost request",
                               "move",
                               "orderly stop",
                               "outcome given up by retention",
                               "outdated index",
                               "parked",
                               "pause",
                               "power cut",
                               "redelivery",
                               "repeated decision",
                               "repeated request",
                               "rollback ahead of its prepare",
                               "prepare from an outbox",
                               "stalled client",
                               "trace after an ack",
                               "DEAD_LETTER",
                               "RETRYING",
                               "SKIPPED",
                               "trim",
                               "write to a full disk",
                               "unconfirmed rollback",
                               "commit within a grace",
                               "grace that ran out",
                               "guard attached later",
                               "refusal on a full disk",
                               "exit while the index has no room",
                               "XA call in the wrong state",
                               "branch forgotten by an operator",
                               "branch forgotten by its manager",
                               "branch that lost its stream",
                               "branch that timed out",
                               "contested heuristic outcome",
                               "heuristic outcome reported",
                               "joined branch",
                               "manager's death between the phases",
                               "one-phase commit",
                               "read-only branch",
                               "recovered branch",
                               "repeated XA call",
                               "resumed branch",
                               "rollback of a prepared branch",
                               "two-phase commit"};

constexpr std::array kExpectedOfClusters{"batch that a follower synced and its leader lost",
                                         "blackout",
                                         "broken link",
                                         "bulk overtaken",
                                         "check",
                                         "command turned away",
                                         "committed ack",
                                         "death that closes the links",
                                         "disk filled",
                                         "etcd restored",
                                         "etcd wiped",
                                         "failover behind the old leader's back",
                                         "failover on closed links",
                                         "failover",
                                         "fault at a cue",
                                         "follower ahead of its leader's disk",
                                         "forced removal",
                                         "forward",
                                         "founding on a single broker's data",
                                         "founding",
                                         "index without room",
                                         "init that changed nothing",
                                         "inits at the same time",
                                         "laggard given its chance",
                                         "leader deposed behind its back",
                                         "leader left alone",
                                         "lease that ended early",
                                         "lease that ran out",
                                         "majority that resumes by itself",
                                         "node cut off from etcd",
                                         "older disk",
                                         "one node's clock set",
                                         "one-way partition",
                                         "orderly stop",
                                         "outage of etcd",
                                         "partition",
                                         "pause",
                                         "paused node",
                                         "power cut",
                                         "promoted state compared with a replay",
                                         "proposal taken late",
                                         "proposal taken, and its answer lost",
                                         "read at a deposed leader",
                                         "recovery without a node",
                                         "recovery",
                                         "removed node",
                                         "replica dropped",
                                         "replica taken back",
                                         "reseed after retention",
                                         "rewind",
                                         "rot on a follower",
                                         "rot on the leader",
                                         "send refused for a follower's disk",
                                         "severed session",
                                         "short reigns",
                                         "silent machine",
                                         "slow disk",
                                         "slow link",
                                         "small disk",
                                         "transfer",
                                         "two disks lost at once",
                                         "two-phase commit",
                                         "wiped disk",
                                         "work that was only refused"};

// Of a single broker and of a cluster alike.
constexpr std::array kExpectedOfQueues{"broadcast delivery",
                                       "consumer moved by a seek",
                                       "copy sent back",
                                       "dead letter of a queue",
                                       "delivery by queue",
                                       "delivery of a retry",
                                       "expiry in a queue",
                                       "filter of a member that does not pull",
                                       "lock that another holds",
                                       "lock that changed hands",
                                       "message sent back",
                                       "new number of queues",
                                       "pause of a group that reads by queue",
                                       "queue given up",
                                       "queue that waits for another filter",
                                       "redriven to a retry topic",
                                       "repeated send-back",
                                       "topic that goes on from a deleted one"};

constexpr std::array kExpectedOfOwners{"attach that was in use",
                                       "dead letter of a temporary group",
                                       "delayed message for a temporary topic",
                                       "delivery that did not count",
                                       "lease that ended with its stream",
                                       "owner that came back",
                                       "owner that came back too late",
                                       "send to an ended topic",
                                       "shared temporary group",
                                       "stranger kept out"};

// Made ahead, so that it can be written when the broker's code brings the process down.
std::string replay_hint;

void NameTheSeed(int signal) {
  std::signal(signal, SIG_DFL);
  std::ignore = write(STDERR_FILENO, replay_hint.data(), replay_hint.size());
  std::raise(signal);
}

void AddFlags(CLI::App& app, Arguments& arguments) {
  app.add_flag("--cluster", arguments.cluster, "Three nodes with their etcd, not a single broker");
  app.add_option("--first", arguments.first, "The first seed")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  app.add_option("--seeds", arguments.seeds, "How many to run")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  app.add_flag("--require-coverage", arguments.require_coverage,
               "Fail if no seed reaches one of the expected events");
  app.add_flag("--ignore-rules", arguments.ignore_rules,
               "Judge a cluster only by what its clients and operators can see");
  app.add_flag("--fail-fast", arguments.fail_fast, "Stop at the first seed that fails");
  const auto replay = [&arguments](std::uint64_t seed) {
    arguments.first = seed;
    arguments.seeds = 1;
    arguments.trace = true;
  };
  app.add_option_function<std::uint64_t>("--replay", replay,
                                         "Run this seed alone, and print all that happens")
      ->check(CLI::NonNegativeNumber);
}

int RunSeeds(const Arguments& arguments) {
  Tally tally;
  std::uint32_t digest = 0;
  int failures = 0;
  for (std::uint64_t seed = arguments.first; seed - arguments.first < arguments.seeds; ++seed) {
    replay_hint = absl::StrCat("Seed ", seed, " failed: tools/simulate.sh",
                               arguments.cluster ? " --cluster" : "", " --replay ", seed, "\n");
    const Report report = Simulate(seed, {.nodes = arguments.cluster ? 3 : 1,
                                          .trace = arguments.trace ? &std::cout : nullptr,
                                          .ignores_rules = arguments.ignore_rules});
    for (const auto& [what, count] : report.tally) tally[what] += count;
    digest = (digest * 31) + report.digest;
    if (report.failure.empty()) continue;
    ++failures;
    std::cerr << replay_hint << "  " << report.failure << '\n';
    if (arguments.fail_fast) return 1;
  }
  for (const auto& [what, count] : tally)
    std::cout << absl::StrFormat("%10d  ", count) << what << '\n';
  std::cout << absl::StrFormat("%d seeds from %d, %d failed, digest %08x\n", arguments.seeds,
                               arguments.first, failures, digest);
  using Names = std::span<const char* const>;
  const Names own = arguments.cluster ? Names(kExpectedOfClusters) : Names(kExpected);
  std::vector<const char*> expected(own.begin(), own.end());
  expected.insert(expected.end(), kExpectedOfQueues.begin(), kExpectedOfQueues.end());
  expected.insert(expected.end(), kExpectedOfOwners.begin(), kExpectedOfOwners.end());
  for (const char* what : expected) {
    if (!arguments.require_coverage || tally.contains(what)) continue;
    ++failures;
    std::cerr << "No seed reached: " << what << '\n';
  }
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace escrow::sim

int main(int argc, char** argv) {
  CLI::App app("Runs the broker through simulated faults, one seed after another.", "escrow-sim");
  escrow::sim::Arguments arguments;
  escrow::sim::AddFlags(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  FLAGS_logtostderr = true;
  FLAGS_minloglevel = arguments.trace ? google::GLOG_INFO : google::GLOG_FATAL;
  google::InitGoogleLogging(argv[0]);
  for (const int signal : {SIGABRT, SIGSEGV}) std::signal(signal, escrow::sim::NameTheSeed);
  return escrow::sim::RunSeeds(arguments);
}
