#include "tests/broker/cluster/faults/upgrade.h"

#include <algorithm>
#include <iostream>

#include "gtest/gtest.h"

namespace escrow::testing {
namespace {

class RollingUpgrade {
 public:
  RollingUpgrade(Testbed& testbed, Workload& load) : testbed_(testbed), load_(load) {}

  void Run(std::optional<std::size_t> kill_leader_after) {
    while (!OldNodes().empty() && !::testing::Test::HasFailure()) {
      const std::size_t leader = AwaitWholeOrUpgradeThoseThatExit();
      EXPECT_TRUE(load_.RocketMqProgresses(5) && load_.Progresses(200));
      const std::vector<std::size_t> old = OldNodes();
      if (old.empty()) return;
      const Pace::Hurry hurry(load_.pace());
      if (kill_leader_after == Network::kNodes - old.size()) {
        kill_leader_after.reset();
        KillAndRestart(leader);
      } else {
        Upgrade(old.front() != leader ? old.front() : old.back());
      }
    }
  }

 private:
  std::vector<std::size_t> OldNodes() const {
    std::vector<std::size_t> old;
    for (std::size_t number = 0; number < Network::kNodes; ++number) {
      if (testbed_.IsOld(number)) old.push_back(number);
    }
    return old;
  }

  void Upgrade(std::size_t number) {
    NodeProcess& node = testbed_.node(number);
    const bool has_exited = !node.running();
    std::cout << "upgrading node " << node.name() << (has_exited ? ", which has exited" : "")
              << "\n";
    const int exit_code = node.Stop();
    EXPECT_TRUE(has_exited || exit_code == 0 || HasRefusedTheFormat(node)) << exit_code;
    testbed_.Upgrade(number);
    testbed_.Start(number);
  }

  // It is back only once another node has taken over.
  void KillAndRestart(std::size_t leader) {
    NodeProcess& node = testbed_.node(leader);
    const std::uint64_t epoch = StatusOf(node).epoch();
    std::cout << "killing the leader, node " << node.name() << "\n";
    node.Kill();
    EXPECT_TRUE(WaitUntil([&] {
      return std::ranges::any_of(testbed_.cluster().nodes(), [&](const NodeProcess& each) {
        return StatusOf(each).epoch() > epoch;
      });
    }));
    testbed_.Start(leader);
  }

  static bool HasRefusedTheFormat(const NodeProcess& node) {
    return launcher::Tail(node.log()).find("format") != std::string::npos;
  }

  // An old node exits once an upgraded one leads, and then has to be upgraded too.
  std::size_t AwaitWholeOrUpgradeThoseThatExit() {
    std::size_t leader = 0;
    const auto is_whole = [&] {
      for (const std::size_t number : OldNodes()) {
        if (testbed_.node(number).running()) continue;
        EXPECT_TRUE(HasRefusedTheFormat(testbed_.node(number)));
        Upgrade(number);
      }
      for (leader = 0; leader < Network::kNodes; ++leader) {
        const v1::GetClusterResponse status = StatusOf(testbed_.node(leader));
        if (status.leader() != testbed_.node(leader).name() || !status.outage().empty()) continue;
        return (testbed_.IsOld(leader) || OldNodes().empty()) &&
               std::ranges::all_of(status.nodes(), [](const v1::NodeInfo& node) {
                 return node.in_sync() && node.connected();
               });
      }
      return false;
    };
    EXPECT_TRUE(WaitUntil(is_whole, kPatience, std::chrono::milliseconds(100)));
    if (::testing::Test::HasFailure()) throw std::runtime_error("The upgrade has failed.");
    std::cout << "node " << testbed_.node(leader).name() << " leads, with the "
              << (testbed_.IsOld(leader) ? "old" : "new") << " program" << "\n";
    return leader;
  }

  Testbed& testbed_;
  Workload& load_;
};

}  // namespace

void UpgradeUnderLoad(Testbed& testbed, Workload& load,
                      std::optional<std::size_t> kill_leader_after) {
  RollingUpgrade(testbed, load).Run(kill_leader_after);
  AwaitWhole(testbed.cluster());
}

}  // namespace escrow::testing
