// A real cluster under load and faults. Besides GoogleTest's flags it takes --faults=N, --seed=N
// and --loopback; tools/faults.sh runs it at length.
#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <iostream>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/broker/cluster/faults/saboteur.h"

namespace escrow::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr std::size_t kMostFaults = 2000;

struct Trial {
  // One of each kind.
  std::size_t faults = 10;
  std::uint64_t seed = 1;
  bool loopback = false;
  // Null with --loopback.
  const Network* network = nullptr;
} trial;

ClusterOptions QuickCluster() {
  ClusterOptions options{.flags = {"--leader-lease=2s", "--replica-timeout=1s",
                                   "--check-interval=500ms", "--check-interval-max=500ms",
                                   "--check-timeout=2s", "--max-checks=1000", "--segment-size=1MiB",
                                   "--retention=10s"}};
  if (trial.network != nullptr) trial.network->Place(options);
  return options;
}

void PrintTotals(Workload& load) {
  using enum History::Fate;
  const History& history = load.history();
  std::cout << "writes: " << history.CountOf(kAcknowledged) << " acknowledged, "
            << history.CountOf(kRolledBack) << " rolled back, " << history.CountOf(kRefused)
            << " refused, " << history.CountOf(kUnknown) << " unknown; " << history.known_end()
            << " messages, " << load.checks() << " check-backs; retention deleted "
            << load.DeletedBallast() << " of another topic\n";
}

TEST(ClusterFaults, BreakNoPromise) {
  std::cout << "seed " << trial.seed << ", " << trial.faults << " faults\n";
  Cluster cluster(QuickCluster());
  Workload load({.brokers = cluster.addresses(), .seed = trial.seed, .ballast = true});
  ASSERT_TRUE(load.Progresses());
  Saboteur saboteur(cluster, trial.network, load, trial.seed);
  saboteur.Run(trial.faults);
  load.Settle();
  std::cout << saboteur.Summary();
  PrintTotals(load);
  EXPECT_THAT(load.failed_calls(), IsEmpty());

  // Only a leader's copy is ever read, so each node gets its turn.
  for (const NodeProcess& node : cluster.nodes()) {
    const auto leads = [&] {
      if (&AwaitWhole(cluster) == &node) return true;
      RunProcess({BinaryPath("escrowctl"), "--broker", node.address(), "cluster", "transfer",
                  node.name()});
      return false;
    };
    ASSERT_TRUE(WaitUntil(leads));
    EXPECT_THAT(load.Judge(), IsEmpty())
        << "On node " << node.name() << ", with seed " << trial.seed;
  }
}

// No cluster survives this, so the judge has to object.
TEST(ClusterFaults, AreNoticedWhenEveryDiskGoesBackInTime) {
  Cluster cluster(QuickCluster());
  Workload load({.brokers = cluster.addresses(), .impatient_clients = false});
  const TempDir copies;
  for (const bool restores : {false, true}) {
    ASSERT_TRUE(load.Progresses());
    for (NodeProcess& node : cluster.nodes()) node.Kill();
    for (NodeProcess& node : cluster.nodes()) {
      const fs::path copy = copies.path() / node.name();
      if (restores) node.Wipe();
      restores ? fs::rename(copy, node.data_dir())
               : fs::copy(node.data_dir(), copy, fs::copy_options::recursive);
      node.Start();
    }
    AwaitWhole(cluster);
  }
  ASSERT_TRUE(load.Progresses());
  load.Settle();
  const std::vector<std::string> violations = load.Judge();
  EXPECT_THAT(violations, Contains(StartsWith("acknowledged but lost")));
  EXPECT_THAT(violations, Contains(StartsWith("offset ")));
}

// Leaves an orphan behind that removes `directory` once this process has ended, however it ends.
void RemoveAfterwards(const fs::path& directory) {
  std::array<int, 2> lifeline{};
  OrThrow(::pipe2(lifeline.data(), O_CLOEXEC), "pipe2");
  if (const pid_t child = OrThrow(::fork(), "fork"); child != 0) {
    ::close(lifeline[0]);
    ::waitpid(child, nullptr, 0);
    return;
  }
  ::setsid();
  if (::fork() != 0) ::_exit(0);
  for (const int unwanted : {lifeline[1], STDOUT_FILENO, STDERR_FILENO}) ::close(unwanted);
  char never = 0;
  std::ignore = ::read(lifeline[0], &never, 1);
  // The brokers die with the test, but may still be writing.
  std::ignore = WaitUntil([&] {
    std::error_code error;
    fs::remove_all(directory, error);
    return !error;
  });
  ::_exit(0);
}

bool TakeFlag(absl::string_view flag) {
  if (absl::ConsumePrefix(&flag, "--seed=")) return absl::SimpleAtoi(flag, &trial.seed);
  if (absl::ConsumePrefix(&flag, "--faults=")) {
    return absl::SimpleAtoi(flag, &trial.faults) && trial.faults > 0 && trial.faults <= kMostFaults;
  }
  trial.loopback = flag == "--loopback";
  return trial.loopback;
}

int RunTrial(const std::vector<std::string>& flags) {
  if (!std::ranges::all_of(flags, TakeFlag)) {
    std::cerr << "Give from 1 to " << kMostFaults << " faults, and a whole number as the seed.\n";
    return 2;
  }
  if (GTEST_FLAG_GET(list_tests)) return RUN_ALL_TESTS();
  const TempDir scratch;
  RemoveAfterwards(scratch.path());
  ::setenv("TMPDIR", scratch.path().c_str(), 1);
  Network network;
  if (trial.loopback) {
    std::cout << "NO PARTITIONS: with --loopback, the nodes have no network namespaces.\n";
  } else if (const absl::Status built = network.Build(); built.ok()) {
    trial.network = &network;
    std::cout << "Each node has a network namespace of its own.\n";
  } else {
    std::cerr << "Cannot make the network namespaces that partitions need: " << built.message()
              << "\nRun as root or allow user namespaces. tools/faults.sh --loopback runs the "
                 "other faults alone.\n";
    return 1;
  }
  const int result = RUN_ALL_TESTS();
  trial.network = nullptr;
  return result;
}

}  // namespace
}  // namespace escrow::testing

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  return escrow::testing::RunTrial({argv + 1, argv + argc});
}
