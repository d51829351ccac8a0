// A real cluster under load and faults. Besides GoogleTest's flags it takes those of
// tools/faults.sh, as --name=value, and that script runs it at length.
#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <iostream>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/broker/cluster/faults/saboteur.h"
#include "tests/broker/cluster/faults/upgrade.h"

namespace escrow::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using enum RocketMqLoad::Protocol;

constexpr std::size_t kMostFaults = 2000;

struct Trial {
  // Otherwise one of each kind.
  std::optional<std::size_t> faults;
  std::uint64_t seed = 1;
  std::string only;
  std::string upgrade_from;
  std::optional<std::size_t> kill_leader_after;
  bool loopback = false;
  // Null with --loopback.
  const Network* network = nullptr;
} trial;

TEST(ClusterFaults, BreakNoPromise) {
  std::cout << "seed " << trial.seed << "\n";
  Testbed testbed(trial.network, trial.upgrade_from);
  Cluster& cluster = testbed.cluster();
  Workload load({.brokers = cluster.addresses(), .seed = trial.seed, .ballast = true});
  Saboteur saboteur(testbed, load, trial.seed);
  ASSERT_TRUE(trial.only.empty() || saboteur.ApplyOnly(trial.only))
      << "No fault that can be applied here is named " << trial.only << ".";
  if (trial.upgrade_from.empty()) {
    load.Add({kGrpc, kRemoting});
  } else {
    load.Add({kGrpc});
    UpgradeUnderLoad(testbed, load, trial.kill_leader_after);
    // The last release does not speak it.
    load.Add({kRemoting});
  }
  ASSERT_TRUE(load.RocketMqProgresses());
  saboteur.Run(trial.faults.value_or(saboteur.kinds()));
  load.Settle();
  std::cout << saboteur.Summary() << load.Summary() << "retention deleted " << load.DeletedBallast()
            << " messages of another topic\n";
  EXPECT_THAT(load.failed_calls(), IsEmpty());

  // Only a leader's copy is ever read, so each node gets its turn.
  for (const NodeProcess& node : cluster.nodes()) {
    MakeLeader(cluster, node);
    EXPECT_THAT(load.Judge(), IsEmpty())
        << "On node " << node.name() << ", with seed " << trial.seed;
  }
}

// No cluster survives this, so the judge has to object.
TEST(ClusterFaults, AreNoticedWhenEveryDiskGoesBackInTime) {
  Testbed testbed(nullptr);
  Cluster& cluster = testbed.cluster();
  Workload load({.brokers = cluster.addresses(), .impatient_clients = false});
  load.Add({kGrpc, kRemoting});
  // More than can be under way at a kill.
  const auto progresses = [&] { return load.RocketMqProgresses(5) && load.Progresses(); };
  const TempDir copies;
  for (const bool restores : {false, true}) {
    ASSERT_TRUE(progresses());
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
  ASSERT_TRUE(progresses());
  load.StopWriting();
  const std::vector<std::string> violations = load.Judge();
  for (const std::string topic : {"native", "grpc", "remoting"}) {
    EXPECT_THAT(violations, Contains(StartsWith(topic + ": acknowledged but lost")));
  }
  EXPECT_THAT(violations, Contains(StartsWith("native: offset ")));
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
    std::size_t& faults = trial.faults.emplace();
    return absl::SimpleAtoi(flag, &faults) && faults <= kMostFaults;
  }
  if (absl::ConsumePrefix(&flag, "--kill-leader-after=")) {
    std::size_t& nodes = trial.kill_leader_after.emplace();
    return absl::SimpleAtoi(flag, &nodes) && nodes < Network::kNodes;
  }
  if (absl::ConsumePrefix(&flag, "--upgrade-from=")) {
    trial.upgrade_from = std::string(flag);
    return ::access(trial.upgrade_from.c_str(), X_OK) == 0;
  }
  if (absl::ConsumePrefix(&flag, "--only=")) {
    trial.only = std::string(flag);
    return true;
  }
  trial.loopback = flag == "--loopback";
  return trial.loopback;
}

int RunTrial(const std::vector<std::string>& flags) {
  if (const auto bad = std::ranges::find_if_not(flags, TakeFlag); bad != flags.end()) {
    std::cerr << "Cannot use " << *bad << "; see tools/faults.sh --help.\n";
    return 2;
  }
  if (trial.kill_leader_after && trial.upgrade_from.empty()) {
    std::cerr << "--kill-leader-after needs --upgrade-from.\n";
    return 2;
  }
  std::cout << std::unitbuf;
  if (GTEST_FLAG_GET(list_tests)) return RUN_ALL_TESTS();
  const TempDir scratch;
  RemoveAfterwards(scratch.path());
  ::setenv("TMPDIR", scratch.path().c_str(), 1);
  Network network;
  if (trial.loopback) {
    std::cout << "NO PARTITIONS OR FULL DISKS: with --loopback, the nodes have no namespaces.\n";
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
