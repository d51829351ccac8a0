// Nodes come and go.
#include "escrow/v1/peers.pb.h"
#include "storage/log/segment.h"
#include "tests/broker/cluster/basic_fixture.h"

namespace escrow::testing {
namespace {

constexpr const char* kRosterKey = "/escrow/escrow/roster";

v1::peers::Roster RosterIn(const EtcdProcess& etcd) {
  std::string value = etcd.Ctl({"get", kRosterKey, "--print-value-only"}).out;
  value.pop_back();
  v1::peers::Roster roster;
  EXPECT_TRUE(roster.ParseFromString(value));
  return roster;
}

void ExpectToEnd(NodeProcess& node, int exit_code, const std::string& complaint) {
  EXPECT_EQ(node.Wait(), exit_code);
  EXPECT_THAT(node.log(), HasSubstr(complaint));
}

TEST(Membership, ASingleBrokersDirectoryBecomesTheFirstNodeAndThenOnlyANode) {
  BrokerProcess single({"--check-after", "1h"});
  SendOrder(single.address(), "from before");
  const std::string half =
      RunProcess(CtlCommand(single.address(),
                            {"--json", "send", "orders", "held", "--half", "--group", "shop"}))
          .out;
  ASSERT_EQ(single.Stop(), 0);

  Cluster cluster(Calm({.nodes = 0}));
  NodeProcess& first = cluster.Add({"--data-dir=" + single.data_dir().string()});
  first.Start();
  cluster.Init();
  ASSERT_TRUE(first.Logs("Elected"));
  NodeProcess& second = cluster.Add();
  second.Start();
  cluster.AwaitLeader(2);
  JsonAt(first, {"cluster", "transfer", second.name()});
  JsonAt(second, {"txn", "commit", Json::parse(half).at("id"), "--yes"});
  EXPECT_THAT(OrdersAt(second.address()), ElementsAre("from before", "held"));

  ASSERT_EQ(first.Stop(), 0);
  EXPECT_THAT(RunProcess({BinaryPath("escrow-broker"), "--data-dir", single.data_dir(), "--listen",
                          "127.0.0.1:0"}),
              FailsWith(2, "belongs to a node of a cluster"));
}

TEST(Membership, ANewNodeCatchesUpAfterRetentionHasRun) {
  Cluster cluster(
      Calm({.nodes = 2,
            .flags = {"--segment-size=64KiB", "--retention-size=1MiB", "--check-after=1h"}}));
  NodeProcess& leader = cluster.AwaitLeader(2);
  const std::string half =
      JsonAt(leader, {"send", "orders", "held", "--half", "--group", "tills"}).at("id");
  Producer producer = ProducerAt({leader.address()});
  ASSERT_TRUE(WaitUntil([&] {
    for (int i = 0; i < 16; ++i)
      producer.Send({.topic = "noise", .body = std::string(16 << 10, '.')}).IgnoreError();
    return JsonAt(leader, {"topic", "show", "noise"}).at("first_offset") > 32;
  }));

  NodeProcess& newcomer = cluster.Add();
  newcomer.Start();
  cluster.AwaitLeader(3);
  JsonAt(leader, {"cluster", "transfer", newcomer.name()});
  EXPECT_GT(JsonAt(newcomer, {"topic", "show", "noise"}).at("first_offset"), 32);
  JsonAt(newcomer, {"txn", "commit", half, "--yes"});
  EXPECT_THAT(OrdersAt(newcomer.address()), ElementsAre("held"));
}

TEST(Membership, BelowTheMinimumCallsAreRefusedAndNothingOfThemStays) {
  Cluster cluster(Calm({.nodes = 2}));
  NodeProcess& leader = cluster.AwaitLeader(2);
  NodeProcess& follower = cluster.Besides(leader);
  follower.Kill();
  ASSERT_TRUE(leader.Logs("Refusing calls"));
  EXPECT_THAT(CtlAt(leader, {"send", "orders", "refused"}), FailsWith(1, "--min-in-sync"));
  EXPECT_EQ(CtlAt(leader, {"cluster", "status"}).exit_code, 1);

  follower.Start();
  SendOrder(cluster.AwaitLeader(2).address(), "taken");
  EXPECT_THAT(OrdersAt(follower.address()), ElementsAre("taken"));
}

TEST(Membership, ANodeOfAnotherClusterIsRefused) {
  Cluster cluster(Calm({.nodes = 2}));
  NodeProcess& stranger = cluster.Add();
  stranger.Start({"--cluster=other", "--min-in-sync=1"});
  JsonAt(stranger, {"cluster", "init"});
  SendOrder(stranger.address(), "elsewhere");
  ASSERT_EQ(stranger.Stop(), 0);
  stranger.Start();
  ExpectToEnd(stranger, 2, "has the data of another cluster");
  EXPECT_EQ(RosterIn(cluster.etcd()).members_size(), 2);
}

TEST(Membership, OfTwoProcessesWithOneNameTheEarlierEnds) {
  Cluster cluster(Calm());
  NodeProcess& earlier = cluster.Besides(cluster.AwaitLeader(3));
  NodeProcess& later = cluster.Add({"--node=" + earlier.name()});
  later.Start();
  ExpectToEnd(earlier, 2, "another process has started as node " + earlier.name());
  SendOrder(later.address(), "served");
}

TEST(Membership, ALaterReleasesFieldsAreKeptAndItsFormatIsRefused) {
  Cluster cluster(Calm({.nodes = 1, .flags = {"--min-in-sync=1"}}));
  NodeProcess& node = cluster.node(0);
  const auto restart_with = [&](const auto& edit) {
    ASSERT_EQ(node.Stop(), 0);
    v1::peers::Roster roster = RosterIn(cluster.etcd());
    edit(roster);
    ASSERT_EQ(cluster.etcd().Ctl({"put", kRosterKey}, roster.SerializeAsString()).exit_code, 0);
    node.Start();
  };
  const auto* reflection = v1::peers::Roster::GetReflection();
  restart_with([&](v1::peers::Roster& roster) {
    reflection->MutableUnknownFields(&roster)->AddVarint(99, 1);
  });
  cluster.AwaitLeader(1);
  EXPECT_EQ(reflection->GetUnknownFields(RosterIn(cluster.etcd())).field_count(), 1);
  EXPECT_THAT(cluster.etcd().Ctl({"get", std::string(kRosterKey) + ".txt"}).out,
              HasSubstr("leader: \"a\""));

  restart_with([](v1::peers::Roster& roster) { roster.set_format(storage::kFormatVersion + 1); });
  ExpectToEnd(node, 1, "the cluster's log");
}

TEST(Membership, RemoveAsksFirstAndRefusesTheLeader) {
  Cluster cluster(Calm());
  NodeProcess& leader = cluster.AwaitLeader(3);
  NodeProcess& gone = cluster.Besides(leader);
  EXPECT_THAT(CtlAt(gone, {"cluster", "remove", leader.name(), "--yes"}), FailsWith(1, "leads"));
  EXPECT_THAT(CtlAt(gone, {"cluster", "remove", "nobody", "--yes"}), FailsWith(1, "has no node"));
  gone.Kill();
  cluster.AwaitLeader(2);
  EXPECT_THAT(CtlAt(leader, {"cluster", "transfer", gone.name()}), FailsWith(1, "is not in sync"));
  const ProcessResult ailing = CtlAt(leader, {"cluster", "status"});
  EXPECT_EQ(ailing.exit_code, 1);
  EXPECT_THAT(ailing.out,
              ContainsRegex(gone.name() + " +" + gone.address() + " +follower +no +no +-"));

  EXPECT_THAT(CtlAt(leader, {"cluster", "remove", gone.name()}, "n\n"),
              FailsWith(1, "nothing was removed"));
  EXPECT_EQ(CtlAt(leader, {"cluster", "remove", gone.name()}, "y\n").exit_code, 0);
  const Json status = JsonAt(leader, {"cluster", "status"});
  EXPECT_EQ(status.at("healthy"), true);
  EXPECT_EQ(status.at("nodes").size(), 2);
}

}  // namespace
}  // namespace escrow::testing
