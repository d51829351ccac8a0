// escrowctl, the metrics and tools/cluster.sh, with a real cluster.
#include <httplib.h>

#include <csignal>
#include <regex>

#include "tests/broker/cluster/basic_fixture.h"

namespace escrow::testing {
namespace {

httplib::Response Probe(const ReservedPort& port, const std::string& path) {
  httplib::Client client("http://" + port.address());
  client.set_read_timeout(kPatience);
  return client.Get(path).value();
}

std::vector<std::string> Captures(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

std::uint64_t PositionOf(const NodeProcess& node, const NodeProcess& leader) {
  const v1::GetClusterResponse status = leader.Status().value_or(v1::GetClusterResponse());
  const auto found = std::ranges::find(status.nodes(), node.name(), &v1::NodeInfo::name);
  return found == status.nodes().end() ? 0 : found->position();
}

TEST(ClusterMetrics, OnlyTheLeaderSpeaksForTheBrokerAndANodeWithoutOneIsLiveButNotReady) {
  const std::array<ReservedPort, 2> ports;
  Cluster cluster(Calm({.nodes = 2, .place = [&](std::size_t i) {
                          return Placement{.flags = {"--metrics-listen=" + ports.at(i).address()}};
                        }}));
  JsonAt(cluster.node(0), {"cluster", "transfer", "a"});
  cluster.AwaitLeader(2);
  SendOrder(cluster.node(1).address(), "counted once");
  const std::string of_leader = Probe(ports[0], "/metrics").body;
  for (const char* sample :
       {"ready 1", "messages_sent_total 1", "cluster_is_leader 1", "cluster_in_sync 2",
        "cluster_min_in_sync 2", R"(replica_in_sync{replica="b"} 1)",
        R"(replica_lag_bytes{replica="b"})"}) {
    EXPECT_THAT(of_leader, HasSubstr(std::string("\nescrow_") + sample));
  }
  EXPECT_THAT(Probe(ports[1], "/metrics").body,
              AllOf(HasSubstr("\nescrow_ready 1"), HasSubstr("\nescrow_cluster_is_leader 0"),
                    HasSubstr("\nescrow_cluster_etcd_reachable 1"), Not(HasSubstr("messages_sent")),
                    Not(HasSubstr("in_sync"))));
  EXPECT_EQ(Probe(ports[1], "/readyz").status, 200);

  EXPECT_EQ(RunProcess({"promtool", "check", "metrics"}, {.input = of_leader}).exit_code, 0);
  const std::vector<std::string> names = Captures(of_leader, R"(# TYPE escrow_(\w+))");
  const std::string docs = ReadFile(SourcePath("docs/monitoring.md"));
  for (const std::string& name : names) EXPECT_THAT(docs, HasSubstr("`" + name + "`"));
  const std::string rules = ReadFile(SourcePath("tools/packaging/alerts.yml"));
  for (const std::string& used : Captures(rules, R"(escrow_(?!relay_)(\w+?)(_bucket)?\b)")) {
    EXPECT_THAT(names, ::testing::Contains(used));
  }

  cluster.node(0).Kill();
  ASSERT_TRUE(cluster.node(1).Logs("No longer following"));
  EXPECT_EQ(Probe(ports[1], "/readyz").status, 503);
  EXPECT_EQ(Probe(ports[1], "/healthz").status, 200);
  EXPECT_THAT(Probe(ports[1], "/metrics").body,
              AllOf(HasSubstr("\nescrow_ready 0"), HasSubstr("\nescrow_cluster_epoch")));
}

TEST(EscrowctlInACluster, TakesTheFirstOfItsAddressesThatCanServe) {
  Cluster cluster(Calm({.nodes = 1, .flags = {"--min-in-sync=1"}}));
  const ReservedPort nobody;
  NodeProcess& cut_off = cluster.Add({"--etcd=" + nobody.address()});
  cut_off.Start();
  ASSERT_TRUE(cut_off.Logs("etcd cannot be reached"));
  const std::string all =
      nobody.address() + "," + cut_off.address() + "," + cluster.node(0).address();
  const ProcessResult status =
      RunProcess(CtlCommand(all, {"--json", "--timeout", "60s", "cluster", "status"}));
  EXPECT_EQ(Json::parse(status.out).at("node"), "a") << status;
  EXPECT_THAT(
      RunProcess(CtlCommand(nobody.address() + "," + cut_off.address(), {"cluster", "status"})).err,
      HasSubstr("reaches neither a leader nor etcd"));
  EXPECT_THAT(RunProcess(CtlCommand(nobody.address() + "," + nobody.address(), {"status"})),
              FailsWith(3, "no broker answers"));
  EXPECT_THAT(RunProcess(CtlCommand(all + ",", {"status"})),
              FailsWith(2, "not a broker's address"));
}

TEST(EscrowctlInACluster, AChangeThatAFailoverCutsOffIsUnknownAndNotRefused) {
  Cluster cluster(Calm());
  NodeProcess& leader = cluster.AwaitLeader(3);
  NodeProcess& slow = cluster.Besides(leader);
  // Its answer waits for what the new leader has written, so the next write is the change.
  JsonAt(leader, {"topic", "list"});
  std::uint64_t before = 0;
  ASSERT_TRUE(WaitUntil([&] { return (before = PositionOf(leader, leader)) > 0; }));
  slow.Pause();
  NodeProcess& follower = cluster.Besides(leader);
  const Process change(
      CtlCommand(follower.address(), {"--timeout", "60s", "topic", "create", "refunds"}));
  ASSERT_TRUE(WaitUntil([&] { return PositionOf(follower, leader) > before; }));
  leader.Kill();
  EXPECT_EQ(change.Wait(), 3);
  EXPECT_THAT(change.err(), HasSubstr("The outcome is unknown"));
}

TEST(EscrowctlInACluster,
     ABackupThroughAFollowerIsWholeAndOneAcrossAFailoverIsWholeOrSaysThatItIsNot) {
  Cluster cluster(Calm({.flags = {"--segment-size=4KiB"}}));
  NodeProcess& leader = cluster.AwaitLeader(3);
  const NodeProcess& follower = cluster.Besides(leader);
  Producer producer = ProducerAt({leader.address()});
  Bodies sent;
  for (int i = 0; i < 100; ++i) {
    ASSERT_THAT(
        producer.Send({.topic = "orders", .body = sent.emplace_back(NumberedOrder(i, 4096).body)}),
        Succeeds());
  }
  const TempDir dir;
  const auto expect_whole = [&](const std::filesystem::path& backup) {
    BrokerProcess restored;
    ASSERT_EQ(restored.Stop(), 0);
    std::filesystem::remove_all(restored.data_dir());
    std::filesystem::copy(backup, restored.data_dir(), std::filesystem::copy_options::recursive);
    restored.Start();
    RunProcess(CtlCommand(restored.address(), {"resume"}));
    EXPECT_TRUE(OrdersAt(restored.address()) == sent);
  };
  JsonAt(follower, {"backup", dir.path() / "calm"});
  expect_whole(dir.path() / "calm");

  const std::filesystem::path copy = dir.path() / "across";
  const Process backup(CtlCommand(follower.address(), {"--timeout", "60s", "backup", copy}));
  ASSERT_TRUE(WaitUntil([&] { return std::filesystem::exists(copy / "log"); }));
  leader.Kill();
  if (backup.Wait() == 0) return expect_whole(copy);
  EXPECT_THAT(backup.err(), HasSubstr("is unfinished"));
  EXPECT_THAT(
      RunProcess({BinaryPath("escrow-broker"), "--data-dir", copy, "--listen", "127.0.0.1:0"}),
      FailsWith(1, "did not finish"));
}

TEST(ClusterScript, StartsThreeNodesAndLeavesNothingAfterCtrlC) {
  const TempDir scratch;
  const ReservedPort etcd;
  const Process script(
      {SourcePath("tools/cluster.sh"), "--no-install", "--bin-dir", BinaryPath(""), "--port", "0",
       "--etcd-port", etcd.address().substr(etcd.address().find(':') + 1)},
      {.environment = {{"TMPDIR", scratch.path()}}});
  ASSERT_TRUE(script.WaitForOutput("Ctrl-C")) << script.out() << script.err();
  const std::string brokers = Captures(script.out(), R"(ESCROW_BROKER=(\S+))").at(0);
  const ProcessResult status = RunProcess(CtlCommand(brokers, {"--json", "cluster", "status"}));
  EXPECT_EQ(Json::parse(status.out).at("nodes").size(), 3) << status;
  EXPECT_EQ(RunProcess(CtlCommand(brokers, {"send", "orders", "hello"})).exit_code, 0);

  script.Signal(SIGINT);
  EXPECT_EQ(script.Wait(), 0) << script.err();
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  const std::vector<std::string> pids = Captures(script.out(), R"(process (\d+))");
  EXPECT_EQ(pids.size(), 4);
  for (const std::string& pid : pids) EXPECT_FALSE(std::filesystem::exists("/proc/" + pid));
}

}  // namespace
}  // namespace escrow::testing
