// The SDKs and the tools against a broker that asks for keys and certificates.
#include "escrow/consumer.h"
#include "escrow/producer.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "tests/broker/access/fixture.h"
#include "tests/broker/resources/raw_call.h"
#include "tests/sdk/matchers.h"

namespace escrow::testing {
namespace {

// A client that went on trying would outlast the test.
ConnectionOptions WithKey(const std::string& key, TlsOptions tls = {}) {
  return {.connect_timeout = kPatience,
          .request_timeout = std::chrono::hours(1),
          .access_key = key,
          .secret = key.empty() ? "" : SecretOf(key),
          .tls = std::move(tls)};
}

class Clients : public AccessTest {
 protected:
  absl::StatusOr<Producer> Connect(ConnectionOptions options,
                                   CheckCallback on_check = nullptr) const {
    return Producer::Connect({.brokers = {broker.address()},
                              .group = "shop",
                              .on_check = std::move(on_check),
                              .connection = std::move(options)});
  }

  ProcessResult Tool(const std::string& tool, Words arguments,
                     const Headers& environment = {}) const {
    arguments.insert(arguments.begin(), BinaryPath(tool));
    arguments.insert(arguments.end(), {"--broker", broker.address()});
    return RunProcess(arguments, {.environment = environment});
  }
};

TEST_F(Clients, WrongCredentialsFailTheConnectWithTheCause) {
  EXPECT_THAT(Connect(WithKey("")), FailsAs(ErrorKind::kUnauthenticated, "needs an access key"));
  EXPECT_THAT(Connect(WithKey("nobody")), FailsAs(ErrorKind::kUnauthenticated, "secret is wrong"));
  EXPECT_THAT(Connect(WithKey("kiosk")),
              FailsAs(ErrorKind::kPermissionDenied, "is for producer group kiosk"));
  EXPECT_THAT(Connect({.access_key = "shop"}), FailsAs(ErrorKind::kInvalidArgument, "no secret"));
  EXPECT_THAT(Connect({.access_key = "shop", .secret_file = dir.path() / "none"}),
              FailsAs(ErrorKind::kInvalidArgument, "No such file"));
  EXPECT_THAT(
      Consumer::Connect(
          {.brokers = {broker.address()}, .group = "billing", .connection = WithKey("nobody")}),
      FailsAs(ErrorKind::kUnauthenticated, "secret is wrong"));
  EXPECT_THAT(Connect(WithKey("shop")).value().Send({.topic = "refunds"}),
              FailsAs(ErrorKind::kPermissionDenied, "`produce` right to topic 'refunds'"));
}

TEST_F(Clients, ARevokedClientFailsAtOnceAndHealsWithItsSecretFile) {
  const std::string file = dir.path() / "secret";
  WriteFile(file, SecretOf("shop") + "\n");
  ConnectionOptions options = WithKey("shop");
  options.secret.clear();
  options.secret_file = file;
  Producer producer = Connect(options).value();
  WriteKeys("[keys.shop]\nsecret = 'quite another secret'\n" + std::string(kShopRights));
  Reload();
  // The first may have been written to the stream that was ending.
  EXPECT_THAT(producer.Send({.topic = "orders"}), Not(Succeeds()));
  EXPECT_THAT(producer.Send({.topic = "orders"}),
              FailsAs(ErrorKind::kUnauthenticated, "secret is wrong"));
  WriteFile(file, "quite another secret");
  EXPECT_TRUE(WaitUntil([&] { return producer.Send({.topic = "orders"}).ok(); }));
}

TEST_F(Clients, ANewKeyAnswersForTheHalvesOfTheOneThatItReplaced) {
  const std::string id = PrepareAs("shop", "shop", "orders");
  WriteKeys(KeyEntry("shop-2", kShopRights) +
            KeyEntry("root", "administer = { topics = ['*'], groups = ['*'] }"));
  Reload();
  const Producer heir = Connect(WithKey("shop-2"), [](const Check&) { return Commit(); }).value();
  Do("root", "check_now { id: '" + id + "' }");
  EXPECT_EQ(Do("shop-2", "pull { topic: 'orders' group: 'billing' wait_ms: 50000 }")
                .pull()
                .deliveries_size(),
            1);
}

TEST_F(Clients, EscrowctlMakesAKeyThatWorksAndSaysWhyOthersDoNot) {
  const ProcessResult made =
      Tool("escrowctl", {"key", "generate", "ops.1", "--role", "monitor", "--producer-group", "ops",
                         "--produce", "a*", "--consume", "b", "--group", "c"});
  ASSERT_EQ(made.exit_code, 0) << made;
  WriteKeys(UsualKeys() + made.out);
  Reload();
  const Words quoted = absl::StrSplit(made.out, '"');
  const Headers environment = {{"ESCROW_ACCESS_KEY", "ops.1"}, {"ESCROW_SECRET", quoted.at(3)}};
  EXPECT_EQ(Tool("escrowctl", {"send", "alerts", "hello"}, environment).exit_code, 0);
  EXPECT_THAT(Tool("escrowctl", {"topic", "list"}, environment).out, HasSubstr("alerts"));
  EXPECT_THAT(Tool("escrowctl", {"--help"}, environment).out, Not(HasSubstr(quoted.at(3))));

  const ProcessResult denied = Tool("escrowctl", {"topic", "create", "x"}, environment);
  EXPECT_EQ(denied.exit_code, 1);
  EXPECT_THAT(denied.err, HasSubstr("no `administer` right to topic 'x'"));
  const ProcessResult anonymous = Tool("escrowctl", {"topic", "list"});
  EXPECT_EQ(anonymous.exit_code, 1);
  EXPECT_THAT(anonymous.err, HasSubstr("--access-key"));
  EXPECT_EQ(Tool("escrowctl", {"topic", "list", "--access-key", "root"}).exit_code, 2);
  EXPECT_EQ(Tool("escrowctl", {"key", "generate", "a\"b", "--role", "monitor"}).exit_code, 2);
}

class MutualTls : public Clients {
 protected:
  MutualTls() {
    made.MakeAuthority("ca");
    made.Issue("broker", "ca");
    made.Issue("client", "ca");
    Restart({"--access-file", WriteKeys(UsualKeys()), "--tls-cert", made.Path("broker.pem"),
             "--tls-key", made.Path("broker.key"), "--tls-client-ca", made.Path("ca.pem")});
  }

  TlsOptions Tls(const std::string& client, const std::string& authority = "ca") const {
    return {.ca_file = made.Path(authority + ".pem"),
            .certificate_file = made.Path(client + ".pem"),
            .key_file = made.Path(client + ".key")};
  }

  Certificates made;
};

TEST_F(MutualTls, TakesOnlyItsAuthoritysClientsAndNoPlaintext) {
  made.MakeAuthority("other");
  made.Issue("stranger", "other");
  EXPECT_THAT(Connect(WithKey("shop", Tls("client"))).value().Send({.topic = "orders"}),
              Succeeds());
  EXPECT_THAT(Connect(WithKey("shop")), FailsAs(ErrorKind::kUnauthenticated, "TLS only"));
  EXPECT_THAT(Connect(WithKey("", Tls("client"))),
              FailsAs(ErrorKind::kUnauthenticated, "needs an access key"));
  TlsOptions misnamed = Tls("client");
  misnamed.server_name = "another.test";
  for (const TlsOptions& tls : {Tls("stranger"), Tls("client", "other"), misnamed,
                                TlsOptions{.ca_file = made.Path("ca.pem")}}) {
    EXPECT_THAT(Connect(WithKey("shop", tls)), FailsAs(ErrorKind::kUnavailable, "certificate"));
  }
}

TEST_F(MutualTls, CannotBeBypassedWhereItIsTheOnlyCredential) {
  Restart({"--tls-cert", made.Path("broker.pem"), "--tls-key", made.Path("broker.key"),
           "--tls-client-ca", made.Path("ca.pem")});
  EXPECT_THAT(Connect(WithKey("", Tls("client"))), Succeeds());
  EXPECT_THAT(Connect(WithKey("")), FailsAs(ErrorKind::kUnauthenticated, "TLS only"));
  EXPECT_EQ(CallUnary(broker.address(), &v1::Admin::Stub::GetStatus, "").status.error_code(),
            grpc::UNAUTHENTICATED);
}

grpc::Status ListServices(const std::shared_ptr<grpc::Channel>& channel, const Headers& headers) {
  return RawCall(channel, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                 "\x3a\x01*", headers)
      .Finish();
}

TEST_F(AccessTest, ReflectionNeedsAKeyButNoRight) {
  EXPECT_THAT(ListServices(channel, {}).error_message(), HasSubstr("needs an access key"));
  EXPECT_EQ(ListServices(channel, NativeHeaders("bare", "wrong")).error_code(),
            grpc::UNAUTHENTICATED);
  EXPECT_TRUE(ListServices(channel, As("bare")).ok());
}

TEST_F(MutualTls, ReflectionNeedsTls) {
  EXPECT_THAT(ListServices(channel, As("bare")).error_message(), HasSubstr("TLS only"));
}

TEST_F(MutualTls, HealthStaysOpen) {
  using grpc::health::v1::Health;
  EXPECT_EQ(CallUnary(broker.address(), &Health::Stub::Check, "").response.status(),
            grpc::health::v1::HealthCheckResponse::SERVING);
}

TEST_F(MutualTls, CertificatesReloadAndABadOneIsNotTaken) {
  Producer before = Connect(WithKey("shop", Tls("client"))).value();
  WriteFile(made.Path("former.pem"), ReadFile(made.Path("ca.pem")));
  made.Issue("broker", "ca", /*days=*/-1);
  Reload("Keeping the old certificates");
  EXPECT_THAT(Connect(WithKey("shop", Tls("client"))), Succeeds());

  made.MakeAuthority("ca");
  made.Issue("broker", "ca");
  made.Issue("renewed", "ca");
  Reload("Reloaded the certificates");
  EXPECT_THAT(Connect(WithKey("shop", Tls("renewed"))), Succeeds());
  EXPECT_THAT(Connect(WithKey("shop", Tls("client"))), Not(Succeeds()));
  EXPECT_THAT(Connect(WithKey("shop", Tls("renewed", "former"))), Not(Succeeds()));
  EXPECT_THAT(before.Send({.topic = "orders"}), Succeeds());
}

TEST_F(MutualTls, ServesTheTools) {
  const Headers environment = {{"ESCROW_ACCESS_KEY", "root"},
                               {"ESCROW_SECRET", SecretOf("root")},
                               {"ESCROW_TLS_CA", made.Path("ca.pem")},
                               {"ESCROW_CLIENT_CERT", made.Path("client.pem")},
                               {"ESCROW_CLIENT_KEY", made.Path("client.key")}};
  EXPECT_EQ(Tool("escrowctl", {"topic", "list"}, environment).exit_code, 0);
  const ProcessResult distrustful =
      Tool("escrowctl", {"topic", "list", "--tls-server-name", "another.test"}, environment);
  EXPECT_EQ(distrustful.exit_code, 3);
  EXPECT_THAT(distrustful.err, HasSubstr("another.test"));
  for (const char* protocol : {"escrow", "rocketmq"}) {
    const ProcessResult run = Tool("escrow-bench",
                                   {"txn", "--duration", "50ms", "--in-flight", "2", "--topic",
                                    "orders", "--group", "shop", "--protocol", protocol},
                                   environment);
    EXPECT_EQ(run.exit_code, 0) << run;
  }
}

TEST_F(MutualTls, ServesJava) {
  const auto send = [&](const std::string& secret) {
    return RunProcess({ESCROW_JAVA, "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp",
                       ESCROW_TEST_JAR, "escrow.xa.SecureSend", broker.address(), "shop", secret,
                       made.Path("ca.pem"), made.Path("client.pem"), made.Path("client.key")});
  };
  const ProcessResult right = send(SecretOf("shop"));
  EXPECT_EQ(right.out, "committed\n") << right;
  EXPECT_THAT(send("wrong").out,
              ::testing::AllOf(HasSubstr("REFUSED"), HasSubstr("secret is wrong")));
  made.MakeAuthority("ca");  // The broker keeps its certificate from the former one.
  EXPECT_THAT(send(SecretOf("shop")).out,
              ::testing::AllOf(HasSubstr("UNAVAILABLE"), HasSubstr("SSLHandshakeException")));
}

}  // namespace
}  // namespace escrow::testing
