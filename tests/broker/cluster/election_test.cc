// Real nodes elect a leader when that helps, and only then.
#include "tests/broker/cluster/basic_fixture.h"
#include "tests/support/fault_proxy.h"

namespace escrow::testing {
namespace {

// No test waits as long as this lease lasts.
constexpr const char* kEndlessLease = "--leader-lease=5m";

v1::GetClusterResponse StatusOf(const NodeProcess& node) {
  std::optional<v1::GetClusterResponse> status;
  EXPECT_TRUE(WaitUntil([&] { return (status = node.Status()).has_value(); }));
  return status.value_or(v1::GetClusterResponse());
}

// No node gets to see another go.
void KillAll(Cluster& cluster) {
  for (NodeProcess& node : cluster.nodes()) node.Pause();
  for (NodeProcess& node : cluster.nodes()) node.Kill();
}

TEST(Elections, AMajorityResumesByItselfAfterAllHaveDied) {
  Cluster cluster(Calm({.flags = {"--leader-lease=2s"}}));
  NodeProcess& leader = cluster.AwaitLeader(3);
  SendOrder(leader.address(), "kept");
  KillAll(cluster);
  for (NodeProcess& node : cluster.nodes()) {
    if (&node != &leader) node.Start();
  }
  SendOrder(cluster.AwaitLeader(2).address(), "resumed");
  leader.Start();
  cluster.AwaitLeader(3);
  EXPECT_THAT(OrdersAt(leader.address()), ElementsAre("kept", "resumed"));
}

TEST(Elections, AnEmptyDiskMakesNoMajorityAndOnlyForceRemovesTheNodeThatIsMissing) {
  Cluster cluster(Calm({.flags = {"--leader-lease=2s"}}));
  SendOrder(cluster.AwaitLeader(3).address(), "kept");
  KillAll(cluster);
  NodeProcess& asked = cluster.node(0);
  cluster.node(1).Wipe();
  // First, so that it is not missing too when the other stalls.
  cluster.node(1).Start();
  asked.Start();
  ASSERT_TRUE(asked.Logs("Stalled in epoch"));
  EXPECT_THAT(StatusOf(asked).outage(), AllOf(HasSubstr("has restarted"), HasSubstr("missing: c")));
  EXPECT_THAT(CtlAt(asked, {"cluster", "remove", "c", "--yes"}), FailsWith(1, "--force"));
  EXPECT_EQ(CtlAt(asked, {"cluster", "remove", "c", "--yes", "--force"}).exit_code, 0);
  EXPECT_THAT(OrdersAt(cluster.AwaitLeader(2).address()), ElementsAre("kept"));
}

TEST(Elections, ADeadProcessLosesItsLeaseAtOnceEvenIfItIsRestarted) {
  Cluster cluster(Calm({.flags = {kEndlessLease}}));
  Producer producer = ProducerAt(cluster.addresses());
  ASSERT_THAT(producer.Send({.topic = "orders", .body = "one"}), Succeeds());
  NodeProcess& first = cluster.AwaitLeader(3);
  first.Kill();
  first.Start();
  ASSERT_THAT(producer.Send({.topic = "orders", .body = "two"}), Succeeds());
  cluster.AwaitLeader(3).Kill();
  ASSERT_THAT(producer.Send({.topic = "orders", .body = "three"}), Succeeds());
  EXPECT_THAT(OrdersAt(cluster.AwaitLeader(2).address()), ElementsAre("one", "two", "three"));
}

TEST(Elections, ALeaderThatIsLeftAloneKeepsItsEpochAndServesWhenANodeReturns) {
  Cluster cluster(Calm({.nodes = 2, .flags = {kEndlessLease}}));
  NodeProcess& leader = cluster.AwaitLeader(2);
  NodeProcess& follower = cluster.Besides(leader);
  const auto has_lease = [&] {
    return !cluster.etcd().Ctl({"get", "/escrow/escrow/leader"}).out.empty();
  };
  const std::uint64_t epoch = StatusOf(leader).epoch();
  follower.Kill();
  ASSERT_TRUE(WaitUntil([&] { return !has_lease(); }));
  // The call is held for 5 s.
  EXPECT_THAT(CtlAt(leader, {"send", "orders", "refused"}), FailsWith(1, "--min-in-sync"));
  EXPECT_EQ(StatusOf(leader).epoch(), epoch);

  follower.Start();
  SendOrder(cluster.AwaitLeader(2).address(), "taken");
  EXPECT_TRUE(WaitUntil(has_lease));
}

TEST(Elections, ALeaderThatIsLeftAloneNamesEveryNodeThatWouldHelp) {
  Cluster cluster(Calm({.flags = {kEndlessLease}}));
  NodeProcess& leader = cluster.AwaitLeader(3);
  ASSERT_EQ(leader.name(), "a");
  cluster.node(1).Kill();
  cluster.AwaitLeader(2);
  cluster.node(2).Kill();
  EXPECT_TRUE(WaitUntil([&] { return StatusOf(leader).outage().ends_with("behind: b, c"); }));
}

TEST(Elections, ALeaderThatCannotDialIsReplacedByANodeThatCan) {
  const std::array<ReservedPort, 2> ports;
  std::array<FaultProxy, 2> proxies = {FaultProxy(ports[0].address()),
                                       FaultProxy(ports[1].address())};
  Cluster cluster(Calm({.nodes = 2, .flags = {kEndlessLease}, .place = [&](std::size_t i) {
                          return Placement{.address = ports.at(i).address(),
                                           .flags = {"--advertise=" + proxies.at(i).address()}};
                        }}));
  NodeProcess& leader = cluster.AwaitLeader(2);
  NodeProcess& follower = cluster.Besides(leader);
  SendOrder(leader.address(), "kept");
  // A restarted follower has seen no link close, so only its probes can bring it to bid.
  follower.Kill();
  proxies.at(&follower == &cluster.node(0) ? 0 : 1).RefuseConnections();
  follower.Start();
  ASSERT_TRUE(follower.Logs("Leading epoch"));
  EXPECT_THAT(OrdersAt(leader.address()), ElementsAre("kept"));
}

}  // namespace
}  // namespace escrow::testing
