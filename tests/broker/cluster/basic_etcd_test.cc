// A cluster's dealings with a real etcd.
#include "tests/broker/access/fixture.h"
#include "tests/broker/cluster/basic_fixture.h"

namespace escrow::testing {
namespace {

bool ReachesEtcd(const NodeProcess& node) {
  const std::optional<v1::GetClusterResponse> status = node.Status();
  return status && status->etcd_error().empty();
}

TEST(Etcd, ItsOutageDoesNotStopAHealthyCluster) {
  Cluster cluster(Calm());
  NodeProcess& leader = cluster.AwaitLeader(3);
  const NodeProcess& follower = cluster.Besides(leader);
  cluster.etcd().Kill();
  ASSERT_TRUE(leader.Logs("etcd cannot be reached"));
  ASSERT_TRUE(follower.Logs("etcd cannot be reached"));
  SendOrder(follower.address(), "without etcd");
  EXPECT_THAT(CtlAt(leader, {"cluster", "status"}).err, HasSubstr("cannot reach etcd"));
  EXPECT_THAT(CtlAt(follower, {"status"}).out,
              HasSubstr("node " + follower.name() + " cannot reach etcd"));
  EXPECT_THAT(CtlAt(leader, {"cluster", "transfer", follower.name()}),
              FailsWith(3, "etcd cannot be reached"));

  cluster.etcd().Start();
  ASSERT_TRUE(WaitUntil([&] { return std::ranges::all_of(cluster.nodes(), ReachesEtcd); }));
  EXPECT_EQ(&cluster.AwaitLeader(3), &leader);
  leader.Kill();
  EXPECT_THAT(OrdersAt(cluster.AwaitLeader(2).address()), ElementsAre("without etcd"));
}

TEST(Etcd, ALeaderWhoseLeaseHasEndedTakesANewOne) {
  Cluster cluster(Calm({.nodes = 1, .flags = {"--min-in-sync=1"}}));
  const auto lease = [&] {
    const Json found =
        Json::parse(cluster.etcd().Ctl({"get", "/escrow/escrow/leader", "-w", "json"}).out);
    return found.contains("kvs") ? found.at("kvs").at(0).at("lease").get<std::uint64_t>() : 0;
  };
  const std::uint64_t first = lease();
  ASSERT_EQ(cluster.etcd().Ctl({"lease", "revoke", absl::StrCat(absl::Hex(first))}).exit_code, 0);
  EXPECT_TRUE(WaitUntil([&] { return lease() != 0; }));
  EXPECT_NE(lease(), first);
}

TEST(Etcd, NodesGoOnWithTheOtherMembersWhenTheirsHangs) {
  Cluster cluster(Calm({.nodes = 2, .flags = {kUsualLease}, .etcd = {.members = 3}}));
  NodeProcess& leader = cluster.AwaitLeader(2);
  const NodeProcess& follower = cluster.Besides(leader);
  cluster.etcd().Signal(SIGSTOP, /*member=*/0);
  EXPECT_TRUE(WaitUntil(
      [&] { return CtlAt(follower, {"cluster", "transfer", follower.name()}).exit_code == 0; }));
  SendOrder(leader.address(), "served");
}

TEST(Etcd, TakesNodesByTlsAClientCertificateAndAPasswordAndTheyLogInAgain) {
  const Certificates files;
  files.MakeAuthority("ca");
  files.Issue("etcd", "ca");
  files.Issue("node", "ca");
  WriteFile(files.Path("password"), "wrong\n");
  Cluster cluster(
      Calm({.nodes = 0,
            .flags = {"--min-in-sync=1", "--etcd-ca=" + files.Path("ca.pem")},
            .etcd = {.flags = {"--cert-file=" + files.Path("etcd.pem"),
                               "--key-file=" + files.Path("etcd.key"), "--client-cert-auth",
                               "--trusted-ca-file=" + files.Path("ca.pem"), "--bcrypt-cost=4"},
                     .uses_tls = true}}));
  const auto administer = [&](Args args, const std::string& input = "") {
    args.insert(args.end(), {"--cacert", files.Path("ca.pem"), "--cert", files.Path("node.pem"),
                             "--key", files.Path("node.key")});
    const ProcessResult result = cluster.etcd().Ctl(args, input);
    EXPECT_EQ(result.exit_code, 0) << result;
  };
  administer({"user", "add", "root:of-root"});
  administer({"user", "add", "escrow:of-escrow"});
  administer({"role", "add", "escrow"});
  administer({"role", "grant-permission", "escrow", "--prefix", "readwrite", "/escrow/escrow/"});
  administer({"user", "grant-role", "escrow", "escrow"});
  administer({"auth", "enable"});

  NodeProcess& node = cluster.Add();
  node.Start();
  ASSERT_TRUE(node.Logs("etcd cannot be reached"));
  ASSERT_EQ(node.Stop(), 0);
  node.Start({"--etcd-cert=" + files.Path("node.pem"), "--etcd-key=" + files.Path("node.key"),
              "--etcd-user=escrow", "--etcd-password-file=" + files.Path("password")});
  ASSERT_TRUE(WaitUntil([&] {
    return absl::StrContains(node.Status().value_or(v1::GetClusterResponse()).etcd_error(),
                             "--etcd-password-file");
  }));
  WriteFile(files.Path("password"), "of-escrow\n");
  cluster.AwaitLeader(1);

  EXPECT_THAT(CtlAt(node, {"status"}).out,
              HasSubstr("The certificate of --etcd-cert on node a expires in"));

  // This ends the user's tokens.
  administer({"--user", "root:of-root", "user", "passwd", "escrow", "--interactive=false"},
             "of-escrow\n");
  cluster
      .Add({"--etcd-cert=" + files.Path("node.pem"), "--etcd-key=" + files.Path("node.key"),
            "--etcd-user=escrow", "--etcd-password-file=" + files.Path("password")})
      .Start();
  cluster.AwaitLeader(2);
  EXPECT_THAT(node.log(), Not(HasSubstr("of-escrow")));
}

}  // namespace
}  // namespace escrow::testing
