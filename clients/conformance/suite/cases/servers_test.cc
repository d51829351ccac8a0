// With the servers that production has: a cluster, PgBouncer, TLS and access keys.
#include "clients/conformance/suite/fixture.h"
#include "escrow/database_url.h"
#include "tests/support/cluster.h"
#include "tests/support/pgbouncer.h"

namespace escrow::conformance {
namespace {

using ClusterTest = Conformance;

TEST_F(ClusterTest, WorkGoesOnThroughAFailoverAndWithoutALeader) {
  testing::Cluster cluster;
  testing::NodeProcess& first = cluster.AwaitLeader(3);
  testing::NodeProcess& follower = cluster.Besides(first);
  Texts brokers = cluster.addresses();
  std::ranges::partition(brokers, [&](const std::string& each) { return each == first.address(); });
  inspector.emplace(brokers);
  inspector->SetBackOff(group, 1);
  Instance& patient = Open({{"brokers", brokers}});
  Instance& impatient = Open(
      With(GuardWith({{"prepare_timeout_ms", 500}}), {{"brokers", Texts{follower.address()}}}));
  const Call billing = Subscribe({{"brokers", brokers}, {"lease_ms", 2000}});
  patient.Commit(Place("a", "k"));

  const Call caught = patient.Begin(Place("b", "k") + HoldStep());
  const Hold work = caught.NextHold();
  first.Kill();
  work.Resume();
  EXPECT_THAT(caught.Wait(), IsOk());

  cluster.AwaitLeader(2);
  testing::NodeProcess& second = cluster.Besides(follower);
  second.Kill();
  impatient.Commit(Place("c", "k"));
  impatient.Commit(Place("d", "k"));
  EXPECT_GE(OutboxRows(), 2);

  first.Start();
  second.Start();
  cluster.AwaitLeader(3);
  const Texts placed = {"a", "b", "c", "d"};
  EXPECT_EQ(DeliveredAfterChecks(), placed);
  Texts handled;
  Await("every ack", [&] {
    if (const std::optional<Hold> hold = billing.TryNextHold()) {
      const std::string body = hold->message().body();
      if (handled.empty() || handled.back() != body) handled.push_back(body);
      hold->Resume();
    }
    return handled.size() >= placed.size() && inspector->Group(group, topic).lag() == 0;
  });
  EXPECT_EQ(handled, placed);
  Subject().Reset();
}

using PgBouncerTest = Conformance;

Json Through(const testing::PgBouncer& pooler) {
  return {{"database", testing::PortableUrl(pooler.url()) + "&application_name=pooled"}};
}

TEST_F(PgBouncerTest, EverythingWorksInTransactionModeAndLeavesNoSetting) {
  // All share one session of the server.
  const testing::PgBouncer pooler(*database);
  const auto session_settings = [&] {
    return OpenDatabase(pooler.url())
        .value()
        ->Execute(
            "SELECT name, setting FROM pg_settings WHERE source = 'session' AND name NOT IN "
            "('application_name', 'client_encoding', 'DateStyle', 'TimeZone', "
            "'extra_float_digits') "
            "AND setting <> reset_val")
        .value()
        .rows;
  };
  const Json pooled = Through(pooler);
  Instance& shop = OpenAway(GuardWith(pooled));
  // More often than a driver runs a statement before it prepares that.
  Texts labels(8, "outbox");
  for (const std::string& label : labels) shop.Commit(Place(label, "k"), pooled);
  shop.broker_link.Heal();
  Delivered();
  shop.Commit(Place("direct", "k"), pooled);
  EXPECT_EQ(Check(LeaveHalf("checked", /*committed=*/true)), v1::TRANSACTION_STATE_COMMITTED);
  EXPECT_EQ(Check(LeaveHalf("undone", /*committed=*/false)), v1::TRANSACTION_STATE_ROLLED_BACK);
  EXPECT_THAT(shop.Do("prune").Wait(), IsOk());
  labels.insert(labels.end(), {"direct", "checked"});
  EXPECT_THAT(Delivered(), UnorderedElementsAreArray(labels));

  const Hold delivery = Subscribe().NextHold();
  EXPECT_FALSE(Handle(delivery, {Record("in")}, pooled).Wait().OrThrow().repeated());
  EXPECT_TRUE(Handle(delivery, {Record("in")}, pooled).Wait().OrThrow().repeated());
  EXPECT_THAT(Subject().Run(With(InboxCommand("prune_inbox"), pooled)), IsOk());
  EXPECT_THAT(session_settings(), IsEmpty());
  Subject().Reset();
}

TEST_F(PgBouncerTest, SnapshotTransactionsWithKeysFinishThoughTheyHoldTheWholePool) {
  const testing::PgBouncer pooler(*database, 2);
  Instance& shop = Open(GuardWith(With(Through(pooler), {{"prepare_timeout_ms", 500}})));
  const Json snapshot = With(Through(pooler), {{"isolation", "repeatable_read"}});
  std::vector<Call> placing = {shop.Begin(Place("a", "a") + HoldStep(), snapshot),
                               shop.Begin(Place("b", "b") + HoldStep(), snapshot)};
  const std::vector<Hold> holders = {placing[0].NextHold(), placing[1].NextHold()};
  for (const char* label : {"c", "d"}) placing.push_back(shop.Begin(Place(label, label), snapshot));
  for (const Hold& work : holders) work.Resume();
  for (const Call& call : placing) EXPECT_THAT(call.Wait(), IsOk());
  EXPECT_THAT(DeliveredAfterChecks(), UnorderedElementsAre("a", "b", "c", "d"));
  Subject().Reset();
}

class AccessTest : public Conformance {
 protected:
  void SetUp() override {
    Conformance::SetUp();
    const std::string produces =
        absl::StrCat("producer_group = '", group, "'\nproduce = ['", topic, "']\n");
    const std::map<std::string, std::string> rights = {
        {"ops", "administer = { topics = ['*'], groups = ['*'] }\n"},
        {"shop", produces},
        {"throttled", produces + "max_bytes_per_second = '8KiB'\n"},
        {"billing",
         absl::StrCat("consume = { topics = ['", topic, "'], groups = ['", group, "'] }\n")}};
    std::string keys;
    for (const auto& [name, lines] : rights) {
      absl::StrAppend(&keys, "[keys.", name, "]\nsecret = '", SecretOf(name), "'\n", lines);
    }
    testing::WriteFile(dir.path() / "access.toml", keys);
    RestartBroker(
        {"--require-tls", "--access-file", dir.path() / "access.toml"},
        {.access_key = "ops", .secret = SecretOf("ops"), .tls = {.ca_file = Authority()}});
  }

  static std::string SecretOf(const std::string& key) { return "the secret of the key " + key; }
  static std::string Authority() { return broker().data_dir() / "tls/certificate.pem"; }
  static Json As(const std::string& key) {
    return {{"access_key", key}, {"secret", SecretOf(key)}, {"ca_file", Authority()}};
  }

  const testing::TempDir dir;
};

TEST_F(AccessTest, EachSideNeedsOnlyItsOwnRight) {
  Instance& shop = OpenAway(As("shop"));
  shop.Commit(Place("a"));
  shop.broker_link.Heal();
  Delivered();
  shop.broker_link.Break();
  shop.Commit(Place("b"));
  EXPECT_THAT(shop.Do("prune").Wait(), IsOk());
  EXPECT_THAT(shop.Transact({Record("c"), SendStep(With(Order("c"), {{"topic", "payroll"}}))}),
              IsNotDoneFor("payroll"));
  EXPECT_THAT(Delivered(), ElementsAre("a", "b"));
  EXPECT_THAT(Orders(), ElementsAre("a", "b"));

  const Call billing = Subscribe(As("billing"));
  billing.NextHold().Resume();
  billing.NextHold().Resume();
  AwaitAcks();
}

TEST_F(AccessTest, AWrongSecretOrAStrangersCertificateSendsNothing) {
  const std::string stranger = dir.path() / "stranger.pem";
  const testing::ProcessResult made = testing::RunProcess(
      {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
       "-subj", "/CN=stranger", "-keyout", dir.path() / "stranger.key", "-out", stranger});
  ASSERT_EQ(made.exit_code, 0) << made;
  for (const Json& fault :
       {Json({{"secret", SecretOf("nobody")}}), Json({{"ca_file", stranger}})}) {
    Json options = With(As("shop"), fault);
    options.update({{"guard", nullptr}, {"request_timeout_ms", 500}});
    Instance& shop = NewInstance();
    const Reply opened = shop.BeginOpen(options).Wait();
    EXPECT_THAT(opened.ok() ? shop.Send({Order("a")}) : opened, IsNotDone());
  }
  EXPECT_THAT(Bodies(), IsEmpty());
  EXPECT_THAT(Subject().log(), Not(HasSubstr(SecretOf(""))));
}

TEST_F(AccessTest, RepeatsWhatAQuotaTurnsAwayInOrder) {
  Instance& shop = OpenWithoutGuard(As("throttled"));
  shop.Send({Order("first")}).OrThrow();
  std::vector<Json> messages = Series(2048);
  const std::vector<Call> sends = shop.LineUpSends(messages);
  shop.broker_link.Heal();
  for (const Call& send : sends) EXPECT_THAT(send.Wait(), IsOk());
  messages.insert(messages.begin(), Order("first"));
  EXPECT_TRUE(Messages() == messages);
}

}  // namespace
}  // namespace escrow::conformance
