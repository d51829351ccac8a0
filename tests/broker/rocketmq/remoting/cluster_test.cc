// Connections to followers, and what becomes of them when the leader dies.
#include "tests/support/cluster.h"

#include "tests/broker/rocketmq/remoting/remoting_client.h"

namespace escrow::testing {
namespace {

TEST(RemotingCluster, ARouteNeverNamesTheAddressForOtherNodes) {
  const ReservedPort for_nodes;
  Cluster cluster({.nodes = 1, .flags = {"--min-in-sync=1", "--advertise=" + for_nodes.address()}});
  const std::string& address = cluster.node(0).address();
  EXPECT_THAT(RemotingClient(address).Do(RouteOf("orders")).body, HasSubstr('"' + address + '"'));
}

TEST(RemotingCluster, AConnectionToAFollowerOutlastsTheLeader) {
  Cluster cluster({.flags = {"--leader-lease=10s", "--replica-timeout=1m", "--check-after=1h"}});
  NodeProcess& leader = cluster.AwaitLeader(3);
  NodeProcess& follower = cluster.Besides(leader);
  RemotingClient client(follower.address());
  EXPECT_THAT(client.Do(RouteOf("orders")).body, HasSubstr(follower.address()));
  client.Do(HeartbeatOf("one"));
  RemotingClient other(leader.address());
  other.Do(HeartbeatOf("two"));
  EXPECT_TRUE(WaitUntil([&] { return other.Members() == Words{"one", "two"}; }));
  client.Do(SendOf("A", "plain"));
  const Packet decided = client.Do(HalfOf("decided"));
  const Packet checked = client.Do(HalfOf("checked"));
  const int waiting = client.Post(PullOf(1, {{"sysFlag", "2"}}));
  {
    // The follower takes this decision while no leader can, and its client is gone at once.
    RemotingClient brief(follower.address());
    brief.Do(RouteOf("orders"));
    leader.Pause();
    brief.Post(DecisionOn(decided, /*commits=*/true));
  }
  client.Do(RouteOf("TBW102"));
  leader.Kill();

  EXPECT_THAT(client.ReplyTo(waiting), HasCode(14, ""));
  cluster.AwaitLeader(2);
  EXPECT_TRUE(WaitUntil(
      [&] { return RemotingClient(follower.address()).Call(SendOf("A", "plain")).code == 0; }));
  EXPECT_TRUE(WaitUntil([&] { return client.Bodies() == Words{"plain", "decided"}; }));
  EXPECT_TRUE(WaitUntil([&] { return client.Members() == Words{"one"}; }));
  Native(follower.address(), "check_now { id: '" + checked.fields.at("transactionId") + "' }");
  client.Post(DecisionOn(client.Await(39), /*commits=*/true));
  EXPECT_EQ(client.Bodies(), (Words{"plain", "decided", "checked"}));
}

}  // namespace
}  // namespace escrow::testing
