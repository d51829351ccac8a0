// Founding a cluster, and going on with it after etcd was lost or restored.
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "tests/broker/cluster/basic_fixture.h"

namespace escrow::testing {
namespace {

using Status = v1::GetClusterResponse;

ProcessResult InitAll(const Cluster& cluster) {
  return RunProcess(
      CtlCommand(absl::StrJoin(cluster.addresses(), ","), {"--timeout", "60s", "cluster", "init"}));
}

[[nodiscard]] bool Needs(const NodeProcess& node, Status::Need need) {
  return WaitUntil([&] { return node.Status().value_or(Status()).needs() == need; });
}

void ExpectUnhealthy(const NodeProcess& node, const std::string& complaint) {
  const ProcessResult status = CtlAt(node, {"cluster", "status"});
  EXPECT_EQ(status.exit_code, 1);
  EXPECT_THAT(status.err, HasSubstr(complaint));
}

// Once every node that runs has reported.
Json Recover(Cluster& cluster, const NodeProcess& asked, Args flags = {}) {
  for (const NodeProcess& node : cluster.nodes())
    EXPECT_TRUE(!node.running() || Needs(node, Status::RECOVERY)) << node.name();
  flags.insert(flags.begin(), {"cluster", "recover", "--yes"});
  return JsonAt(asked, flags);
}

TEST(Founding, NodesWaitForInitWhichNeedsThemAllAndIsSafeToRepeat) {
  Cluster cluster(Calm({.nodes = 0}));
  NodeProcess& first = cluster.Add();
  NodeProcess& second = cluster.Add();
  first.Start();
  ASSERT_TRUE(first.Logs("escrowctl cluster init"));
  ASSERT_TRUE(Needs(first, Status::INIT));
  ExpectUnhealthy(first, "escrowctl cluster init");
  EXPECT_THAT(CtlAt(first, {"cluster", "transfer", "a"}), FailsWith(1, "escrowctl cluster init"));
  EXPECT_THAT(InitAll(cluster), FailsWith(3, "every node has to answer"));
  EXPECT_THAT(CtlAt(first, {"send", "orders", "early"}), FailsWith(1, "escrowctl cluster init"));
  EXPECT_EQ(cluster.etcd().Ctl({"get", "--prefix", "/escrow/"}).out, "");

  second.Start();
  EXPECT_THAT(InitAll(cluster).out, HasSubstr("Founded the cluster."));
  SendOrder(cluster.AwaitLeader(2).address(), "kept");
  EXPECT_EQ(JsonAt(second, {"cluster", "init"}).at("changed"), false);
  EXPECT_EQ(JsonAt(second, {"cluster", "recover"}).at("changed"), false);
  EXPECT_THAT(OrdersAt(second.address()), ElementsAre("kept"));
}

TEST(Founding, InitAtAnEmptyNodeBeginsWithTheOneThatBringsData) {
  std::array<BrokerProcess, 2> singles;
  for (BrokerProcess& single : singles) {
    SendOrder(single.address(), &single == singles.data() ? "from before" : "another's");
    ASSERT_EQ(single.Stop(), 0);
  }
  Cluster cluster(Calm({.nodes = 0}));
  NodeProcess& empty = cluster.Add();
  empty.Start();
  cluster.Add({"--data-dir=" + singles[0].data_dir().string()}).Start();
  NodeProcess& rival = cluster.Add();
  rival.Start({"--data-dir=" + singles[1].data_dir().string()});
  EXPECT_THAT(InitAll(cluster), FailsWith(1, "nodes b, c each bring data"));

  ASSERT_EQ(rival.Stop(), 0);
  rival.Start();
  EXPECT_EQ(InitAll(cluster).exit_code, 0);
  cluster.AwaitLeader(3);
  EXPECT_THAT(OrdersAt(empty.address()), ElementsAre("from before"));
}

TEST(Founding, InitNamesABrokerThatIsNoNodeOrLooksForAnotherCluster) {
  Cluster cluster(Calm({.nodes = 0}));
  NodeProcess& empty = cluster.Add();
  empty.Start();
  const auto init_with = [&](const std::string& other, const char* timeout) {
    return RunProcess(
        CtlCommand(empty.address() + "," + other, {"--timeout", timeout, "cluster", "init"}));
  };
  // It waits out the time-out first, which on a busy machine may be too short to get an answer.
  const auto init_complains = [&](const NodeProcess& other, const std::string& complaint) {
    return WaitUntil([&] {
      const ProcessResult result = init_with(other.address(), "500ms");
      return result.exit_code != 0 && result.err.find(complaint) != std::string::npos;
    });
  };
  BrokerProcess single;
  SendOrder(single.address(), "from before");
  EXPECT_THAT(init_with(single.address(), "60s"),
              FailsWith(1, single.address() + ": this broker is not a node"));
  ASSERT_EQ(single.Stop(), 0);

  NodeProcess& stray = cluster.Add();
  stray.Start({"--cluster=misspelt", "--data-dir=" + single.data_dir().string()});
  EXPECT_TRUE(init_complains(stray, "nodes a and b disagree on which node brings data"));
  EXPECT_TRUE(Needs(empty, Status::INIT));

  ASSERT_EQ(stray.Stop(), 0);
  stray.Start({"--cluster=misspelt-again"});
  EXPECT_TRUE(init_complains(stray, "founded, but node b does not see it"));
}

TEST(Founding, ANodeThatIsDownIsNotTakenForAFaultOfTls) {
  const ReservedPort nobody;
  EXPECT_THAT(RunProcess(CtlCommand(nobody.address(), {"--tls", "cluster", "init"})),
              FailsWith(3, "no broker answers at " + nobody.address()));
}

TEST(Recovery, AfterEtcdIsLostEmptyNodesFoundNothingAndOneCommandGoesOn) {
  Cluster cluster(Calm());
  NodeProcess& leader = cluster.AwaitLeader(3);
  SendOrder(leader.address(), "before");
  cluster.etcd().Wipe();
  NodeProcess& empty = cluster.Add();
  empty.Start();
  cluster.Add().Start();
  ASSERT_TRUE(Needs(empty, Status::RECOVERY));
  EXPECT_THAT(CtlAt(empty, {"cluster", "init"}), FailsWith(1, "escrowctl cluster recover"));
  EXPECT_FALSE(empty.TryInit({}));
  ASSERT_TRUE(Needs(leader, Status::RECOVERY));
  SendOrder(leader.address(), "meanwhile");
  ExpectUnhealthy(leader, "etcd has lost");
  EXPECT_THAT(CtlAt(leader, {"status"}).out, HasSubstr("escrowctl cluster recover"));

  EXPECT_EQ(Recover(cluster, empty).at("changed"), true);
  cluster.AwaitLeader(5).Kill();
  SendOrder(cluster.AwaitLeader(4).address(), "after");
  EXPECT_THAT(OrdersAt(empty.address()), ElementsAre("before", "meanwhile", "after"));
}

TEST(Recovery, ItWaitsForEveryNodeThatIsNotNamedAndLeavesTheDiskOfOneThatIs) {
  Cluster cluster(Calm());
  NodeProcess& leader = cluster.AwaitLeader(3);
  NodeProcess& gone = cluster.Besides(leader);
  gone.Kill();
  SendOrder(cluster.AwaitLeader(2).address(), "kept");
  cluster.etcd().Wipe();
  ASSERT_TRUE(Needs(leader, Status::RECOVERY));
  EXPECT_THAT(CtlAt(leader, {"cluster", "recover"}), FailsWith(1, "--without"));
  EXPECT_THAT(CtlAt(leader, {"cluster", "recover", "--without=z", "--yes"}),
              FailsWith(1, "has no node"));
  SendOrder(leader.address(), "still served");

  Recover(cluster, leader, {"--without", gone.name()});
  gone.Start();
  EXPECT_EQ(gone.Wait(), 2);
  EXPECT_THAT(gone.log(), HasSubstr("recovered without this node"));
  gone.Wipe();
  gone.Start();
  cluster.AwaitLeader(3);
  EXPECT_THAT(OrdersAt(gone.address()), ElementsAre("kept", "still served"));
}

// The snapshot is of the same epoch, and has a node in sync that has seen nothing newer.
TEST(Recovery, AStaleNodeThatBidsOnARestoredEtcdCutsNothingOffTheOthers) {
  Cluster cluster(Calm({.flags = {kUsualLease}}));
  NodeProcess& leader = cluster.AwaitLeader(3);
  NodeProcess& stale = cluster.Besides(leader);
  SendOrder(leader.address(), "on all");
  const TempDir dir;
  cluster.etcd().Snapshot(dir.path() / "snapshot");
  stale.Kill();
  NodeProcess& other = cluster.Besides(cluster.AwaitLeader(2));
  SendOrder(leader.address(), "on two");
  cluster.etcd().Kill();
  leader.Kill();
  other.Kill();

  cluster.etcd().Restore(dir.path() / "snapshot");
  stale.Start();
  ASSERT_TRUE(stale.Logs("Elected for epoch"));
  other.Start();
  ASSERT_TRUE(Needs(stale, Status::RECOVERY));
  leader.Start();
  Recover(cluster, stale);
  cluster.AwaitLeader(3);
  EXPECT_THAT(OrdersAt(stale.address()), ElementsAre("on all", "on two"));
}

// The stale node has not restarted, so it would lead without comparing logs.
TEST(Recovery, ANodeThatCannotReachTheRestoredEtcdTellsAStaleCandidateItself) {
  Cluster cluster(Calm({.flags = {kUsualLease}}));
  NodeProcess& leader = cluster.AwaitLeader(3);
  NodeProcess& stale = cluster.Besides(leader);
  SendOrder(stale.address(), "on all");
  const TempDir dir;
  cluster.etcd().Snapshot(dir.path() / "snapshot");
  stale.Pause();
  JsonAt(leader, {"cluster", "remove", stale.name(), "--yes"});
  NodeProcess& other = cluster.Besides(cluster.AwaitLeader(2));
  SendOrder(leader.address(), "on two");
  cluster.etcd().Kill();
  leader.Kill();
  other.Kill();
  const ReservedPort nobody;
  other.Start({"--etcd=" + nobody.address()});

  cluster.etcd().Restore(dir.path() / "snapshot");
  stale.Resume();
  EXPECT_TRUE(stale.Logs("another node knows a later roster"));
  ASSERT_TRUE(Needs(stale, Status::RECOVERY));
  other.Kill();
  other.Start();
  leader.Start();
  Recover(cluster, stale);
  cluster.AwaitLeader(3);
  EXPECT_THAT(OrdersAt(stale.address()), ElementsAre("on all", "on two"));
}

TEST(Recovery, WhenEveryInSyncNodeHasLostItsDiskTheCopyThatIsLeftGoesOn) {
  Cluster cluster(Calm({.nodes = 2, .flags = {"--min-in-sync=1"}}));
  NodeProcess& leader = cluster.AwaitLeader(2);
  NodeProcess& behind = cluster.Besides(leader);
  SendOrder(leader.address(), "on both");
  behind.Kill();
  SendOrder(cluster.AwaitLeader(1).address(), "lost");
  ASSERT_EQ(leader.Stop(), 0);
  leader.Wipe();
  leader.Start();
  behind.Start();
  EXPECT_EQ(JsonAt(behind, {"cluster", "recover"}).at("changed"), false);
  EXPECT_EQ(
      JsonAt(behind, {"cluster", "recover", "--without", leader.name(), "--yes"}).at("changed"),
      true);
  cluster.AwaitLeader(2);
  EXPECT_THAT(OrdersAt(leader.address()), ElementsAre("on both"));
}

TEST(Recovery, AClusterThatIsFoundedInThePlaceOfALostOneDoesNotStopIt) {
  Cluster cluster(Calm({.nodes = 1, .flags = {"--min-in-sync=1"}}));
  NodeProcess& old = cluster.node(0);
  old.Pause();
  cluster.etcd().Wipe();
  NodeProcess& usurper = cluster.Add();
  usurper.Start();
  EXPECT_EQ(JsonAt(usurper, {"cluster", "init"}).at("changed"), true);
  old.Resume();
  ASSERT_TRUE(Needs(old, Status::RECOVERY));
  SendOrder(old.address(), "kept");
  EXPECT_THAT(CtlAt(old, {"cluster", "recover"}).err, HasSubstr("roster of another cluster"));

  usurper.Kill();
  ASSERT_EQ(cluster.etcd().Ctl({"del", "--prefix", "/escrow/"}).exit_code, 0);
  // A poll that has found the other roster would fail the request that arrives behind it.
  ASSERT_TRUE(WaitUntil([&] {
    return absl::StrContains(old.Status().value_or(Status()).etcd_error(), "etcd has lost");
  }));
  Recover(cluster, old);
  EXPECT_THAT(OrdersAt(old.address()), ElementsAre("kept"));
}

}  // namespace
}  // namespace escrow::testing
