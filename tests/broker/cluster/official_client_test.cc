// RocketMQ's official Node client, when the leader dies.
#include <array>
#include <csignal>

#include "tests/broker/cluster/basic_fixture.h"

namespace escrow::testing {
namespace {

// Gives what tests/broker/rocketmq/failover.js prints.
std::string KillLeaderUnderOfficialClient(bool connected_to_leader) {
  // As the manual sets them up. This client never takes another address from a later route.
  const std::array<ReservedPort, 3> ports;
  Cluster cluster({.flags = {"--check-after=100ms", "--check-interval=200ms",
                             "--check-interval-max=200ms", "--max-checks=1000"},
                   .place = [&](std::size_t i) {
                     const std::string& own = ports.at(i).address();
                     return Placement{.address = own, .flags = {"--advertise=" + own}};
                   }});
  NodeProcess& leader = cluster.AwaitLeader(3);
  const NodeProcess& follower = cluster.Besides(leader);
  std::vector<std::string> command = {"node", SourcePath("tests/broker/rocketmq/failover.js")};
  if (connected_to_leader) command.push_back(leader.address());
  command.push_back(follower.address());
  const TempDir home;
  const Process client(command,
                       {.environment = {{"HOME", home.path()}, {"no_grpc_proxy", "127.0.0.1"}}});
  EXPECT_TRUE(client.WaitForOutput("prepared")) << client.err();
  leader.Kill();
  client.Signal(SIGUSR2);
  EXPECT_EQ(client.Wait(2 * kPatience), 0) << client.err();
  EXPECT_THAT(OrdersAt(follower.address()),
              ::testing::UnorderedElementsAre("committed", "checked"));
  return client.out();
}

TEST(OfficialClientOfAFollower, SettlesItsHalvesOnTheSameStreamAfterTheLeaderDies) {
  EXPECT_EQ(KillLeaderUnderOfficialClient(false), "prepared\nsettled on the same stream\n");
}

TEST(OfficialClientOfTheLeader, SettlesItsHalvesThroughALoadBalancerAfterTheLeaderDies) {
  EXPECT_EQ(KillLeaderUnderOfficialClient(true), "prepared\nsettled on a new stream\n");
}

}  // namespace
}  // namespace escrow::testing
