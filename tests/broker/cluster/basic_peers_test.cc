// Who gets a link, and the settings that say so.
#include <atomic>

#include "escrow/v1/link.grpc.pb.h"
#include "tests/broker/access/fixture.h"
#include "tests/broker/cluster/basic_fixture.h"

namespace escrow::testing {
namespace {

using v1::peers::Chunk;

// Starts a further node, which the leader must fail to reach for this reason.
void ExpectNoLink(Cluster& cluster, const Args& flags, const std::string& reason) {
  const NodeProcess& leader = cluster.AwaitLeader(1);
  NodeProcess& odd = cluster.Add(flags);
  odd.Start();
  EXPECT_TRUE(leader.Logs(reason));
  EXPECT_EQ(odd.Stop(), 0);
  EXPECT_THAT(odd.log(), Not(HasSubstr("Following")));
}

TEST(Peers, ANodeWithAnotherSecretOrOtherDemandsGetsNoLink) {
  const TempDir dir;
  WriteFile(dir.path() / "secret", "not the secret of this cluster");
  WriteFile(dir.path() / "keys", UsualKeys());
  Cluster cluster(Calm({.nodes = 1, .flags = {"--min-in-sync=1"}}));
  ExpectNoLink(cluster, {"--cluster-secret-file=" + (dir.path() / "secret").string()},
               "the two nodes differ");
  ExpectNoLink(cluster, {"--access-file=" + (dir.path() / "keys").string()},
               "only one of the two nodes has --access-file");
}

TEST(Peers, ANodeWithoutAccessKeysIsNoWayAroundThoseOfTheOthers) {
  const TempDir dir;
  WriteFile(dir.path() / "keys", UsualKeys());
  Cluster cluster(Calm({.nodes = 0,
                        .flags = {"--min-in-sync=1"},
                        .connection = {.access_key = "root", .secret = SecretOf("root")}}));
  cluster.Add({"--access-file=" + (dir.path() / "keys").string()}).Start();
  ExpectNoLink(cluster, {}, "only one of the two nodes has --access-file");
}

TEST(Peers, AClientThatCallsThePeerServiceIsRefusedUnheard) {
  Cluster cluster(Calm({.nodes = 1, .flags = {"--min-in-sync=1"}}));
  v1::peers::Peer::Stub peer(ChannelTo(cluster.node(0).address()));
  const std::string unproven =
      FromText<v1::peers::Hello>("challenge: 'a' proof: 'b'").SerializeAsString();
  for (const Headers& headers :
       {Headers{}, {{"escrow-hello-bin", "\xff"}}, {{"escrow-hello-bin", unproven}}}) {
    SignedContext context(headers);
    const auto link = peer.Link(&context);
    link->Write(FromText<Chunk>("messages { greeting { epoch: 99 } }"));
    Chunk answer;
    EXPECT_FALSE(link->Read(&answer));
    EXPECT_EQ(link->Finish().error_code(), grpc::UNAUTHENTICATED);
  }
  EXPECT_EQ(JsonAt(cluster.node(0), {"cluster", "status"}).at("epoch"), 1);
}

TEST(Peers, ANodeThatRefusesCallsInPlaintextRefusesSuchLinks) {
  Cluster cluster(Calm({.nodes = 0, .flags = {"--require-tls"}}));
  cluster.Add().Start();
  PatientContext context;
  EXPECT_THAT(v1::peers::Peer::Stub(ChannelTo(cluster.node(0).address()))
                  .Link(&context)
                  ->Finish()
                  .error_message(),
              HasSubstr("takes links over TLS only"));
}

// Stands where a node is dialled, ends TLS there, and passes the handshake on to the real node.
class Relay final : public v1::peers::Peer::Service {
 public:
  explicit Relay(const std::string& node) : node_(ChannelTo(node)) {}

  grpc::Status Link(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<Chunk, Chunk>* caller) override {
    const grpc::string_ref opening = context->client_metadata().find("escrow-hello-bin")->second;
    SignedContext onward({{"escrow-hello-bin", {opening.data(), opening.size()}}});
    const auto callee = node_.Link(&onward);
    Chunk answer;
    if (!callee->Read(&answer)) return callee->Finish();
    caller->Write(answer);
    Chunk more;
    EXPECT_FALSE(caller->Read(&more)) << "The caller went on.";
    // The callee's own proof is no confirmation.
    answer.add_messages()->mutable_greeting();
    callee->Write(answer);
    EXPECT_FALSE(callee->Read(&more)) << "The callee went on.";
    ++rounds;
    return callee->Finish();
  }

  std::atomic<int> rounds = 0;

 private:
  v1::peers::Peer::Stub node_;
};

TEST(Peers, NeitherEndTakesALinkThatIsRelayed) {
  const Certificates files;
  files.MakeAuthority("relay");
  Cluster cluster(Calm({.nodes = 1, .flags = {"--min-in-sync=1"}}));
  const ReservedPort port;
  NodeProcess& node = cluster.Add({"--advertise=" + port.address()});
  node.Start();
  Relay relay(node.address());
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs = {{ReadFile(files.Path("relay.key")), ReadFile(files.Path("relay.pem"))}};
  const std::unique_ptr<grpc::Server> server =
      grpc::ServerBuilder()
          .AddListeningPort(port.address(), grpc::SslServerCredentials(tls))
          .RegisterService(&relay)
          .BuildAndStart();
  EXPECT_TRUE(WaitUntil([&] { return relay.rounds > 0; }));
  EXPECT_TRUE(cluster.node(0).Logs("a proxy ends TLS in between"));
  server->Shutdown();
  EXPECT_THAT(node.log(), Not(HasSubstr("Following")));
}

TEST(Peers, ANodeWithoutTlsSettingsDialsWithTls) {
  Cluster cluster(Calm({.nodes = 1, .flags = {"--min-in-sync=1"}}));
  NodeProcess& strict = cluster.Add({"--require-tls"});
  strict.Start();
  EXPECT_TRUE(strict.Logs("Following"));
}

TEST(Peers, LinksUseTlsWithTheBrokersOwnCertificatesIfPlaintextIsRefused) {
  Cluster cluster(Calm({.nodes = 0, .flags = {"--require-tls"}}));
  for (int i = 0; i < 2; ++i) cluster.Add().Start();
  const NodeProcess& node = cluster.node(1);
  ConnectionOptions connection = Patiently();
  connection.tls.ca_file = node.data_dir() / "tls" / "certificate.pem";
  ASSERT_TRUE(WaitUntil([&] { return node.TryInit(connection); }));
  SendOrder(node.address(), "sealed", connection);
  EXPECT_THAT(OrdersAt(node.address(), connection), ElementsAre("sealed"));
}

TEST(Peers, LinksShowAClientCertificateIfOneIsAskedFor) {
  const Certificates files;
  files.MakeAuthority("servers");
  files.MakeAuthority("clients");
  files.Issue("server", "servers");
  files.Issue("client", "clients");
  ConnectionOptions connection = Patiently();
  connection.tls = {.ca_file = files.Path("servers.pem"),
                    .certificate_file = files.Path("client.pem"),
                    .key_file = files.Path("client.key")};
  Cluster cluster(Calm({.nodes = 0,
                        .flags = {"--tls-client-ca=" + files.Path("clients.pem")},
                        .connection = connection}));
  const Args apart = {
      "--tls-cert=" + files.Path("server.pem"), "--tls-key=" + files.Path("server.key"),
      "--cluster-cert=" + files.Path("client.pem"), "--cluster-key=" + files.Path("client.key")};
  for (int i = 0; i < 2; ++i) cluster.Add(apart).Start();
  SendOrder(cluster.Besides(cluster.AwaitLeader(2)).address(), "sealed", connection);
}

TEST(ClusterSettings, MistakesAreNamedBeforeAnythingStarts) {
  const TempDir dir;
  const std::string secret = "--cluster-secret-file=" + (dir.path() / "secret").string();
  WriteFile(dir.path() / "secret", "sixteen bytes ok\n");
  WriteFile(dir.path() / "short", "fifteen bytes..\n");
  const auto check = [&](Args flags) {
    flags.insert(flags.begin(), {BinaryPath("escrow-broker"), "--check-config", "--data-dir",
                                 dir.path() / "data"});
    // Kubernetes sets the like for every service, and they are no typos of ours.
    return RunProcess(flags, {.environment = {{"ESCROW_ETCD_PORT", "1"},
                                              {"ESCROW_CLUSTER_PORT", "1"},
                                              {"ESCROW_HOME", "/"}}});
  };
  const std::string etcd = "--etcd=127.0.0.1:1";
  EXPECT_THAT(check({"--node=a"}), FailsWith(2, "--etcd"));
  EXPECT_THAT(check({etcd, "--node=a", secret, "--etcd-user=u"}),
              FailsWith(2, "--etcd-password-file"));
  EXPECT_THAT(check({etcd, "--node=a", secret, "--leader-lease=0"}), FailsWith(2, "use 1s to"));
  for (const auto& [flags, complaint] : std::vector<std::pair<Args, std::string>>{
           {{etcd, secret}, "give --node a name"},
           {{etcd, secret, "--node=a", "--cluster=a/b"}, "give --cluster a name"},
           {{etcd, "--node=a"}, "give --cluster-secret-file"},
           {{etcd, "--node=a", "--cluster-secret-file=" + (dir.path() / "short").string()},
            "under 16 bytes"},
           {{"--etcd=127.0.0.1", secret, "--node=a"}, "write --etcd HOST:PORT"},
           {{"--etcd=http://127.0.0.1:1", "--etcd-ca=ca.pem", secret, "--node=a"},
            "write https://"},
           {{etcd, secret, "--node=a", "--etcd-ca=" + (dir.path() / "short").string()},
            "no PEM certificate"},
           {{etcd, secret, "--node=a", "--min-in-sync=10"}, "at most 9 nodes"},
           {{etcd, secret, "--node=a", "--listen=0.0.0.0:1", "--allow-anonymous"},
            "--advertise"}}) {
    EXPECT_THAT(check(flags), FailsWith(2, complaint)) << complaint;
  }

  WriteFile(dir.path() / "node.toml",
            "etcd = ['127.0.0.1:1', 'https://localhost:2']\nnode = 'a'\n");
  const ProcessResult good = check({"--config", dir.path() / "node.toml", secret});
  EXPECT_EQ(good.exit_code, 0) << good;
  EXPECT_THAT(good.out, HasSubstr(R"(etcd = ["127.0.0.1:1", "https://localhost:2"])"));
  EXPECT_FALSE(std::filesystem::exists(dir.path() / "data"));
}

}  // namespace
}  // namespace escrow::testing
