// escrowctl relay between a real database server and a real broker.
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/support/database_server.h"
#include "tests/support/fault_proxy.h"
#include "tests/tools/ctl_fixture.h"

namespace escrow::testing {
namespace {

class Relay : public Escrowctl, public ::testing::WithParamInterface<Dialect> {
 protected:
  void SetUp() override {
    Sql("CREATE TABLE outbox (id BIGINT PRIMARY KEY, aggregatetype VARCHAR(255), "
        "aggregateid VARCHAR(255), type VARCHAR(255), payload " +
        Either("TEXT", "LONGTEXT") + ")");
  }

  static std::string Either(const char* postgres, const char* mysql) {
    return GetParam() == Dialect::kPostgres ? postgres : mysql;
  }
  std::vector<std::string> Sql(const std::string& sql) const { return database_.Query(sql); }
  std::vector<std::string> Left() const { return Sql("SELECT id FROM outbox ORDER BY id"); }
  bool Drains() const {
    return WaitUntil([&] { return Left().empty(); });
  }

  // Rows for "orders", each with its id as its payload.
  static std::string Insert(int first, int last, const std::string& key = "k") {
    std::string sql = "INSERT INTO outbox VALUES ";
    for (int id = first; id <= last; ++id) {
      absl::StrAppend(&sql, id == first ? "(" : ", (", id, ", 'orders', '", key, "', 'placed', '",
                      id, "')");
    }
    return sql;
  }

  Args RelayArgs(Args flags) const {
    flags.insert(flags.begin(), {"relay", "--database", database_.url(), "--source", "/shop"});
    return flags;
  }
  Process Start(const std::string& broker, const std::string& url) const {
    return Process(
        CtlCommand(broker, {"relay", "--source", "/shop", "--poll", "10ms", "--batch", "16"}),
        {.environment = {{"ESCROW_DATABASE", url}}});
  }
  Process Start() const { return Start(broker_.address(), database_.url()); }

  Json Read(const std::string& topic = "orders") const {
    return CtlJson({"topic", "read", topic, "--limit", "0"});
  }
  void ExpectEachOnceInOrder(int count) const {
    std::vector<Json> expected;
    for (int id = 1; id <= count; ++id) expected.emplace_back(std::to_string(id));
    EXPECT_EQ(Each(Read(), "body"), expected);
  }

  TestDatabase database_{GetParam()};
};

TEST_P(Relay, DebeziumsLayoutNeedsNoFlags) {
  Sql("DROP TABLE outbox");
  Sql("CREATE TABLE outbox (id " + Either("UUID", "BINARY(16)") +
      " PRIMARY KEY, aggregatetype VARCHAR(255), "
      "aggregateid VARCHAR(255), type VARCHAR(255), payload " +
      Either("JSONB", "JSON") + ")");
  Sql("INSERT INTO outbox VALUES (" + Either("", "X") +
      R"('00ff0000000040008000000000000017', 'orders', '17', 'placed', '{"by": "Zoë 🙂"}'))");
  const ProcessResult result = Ctl(RelayArgs({"--once", "--json"}));
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_EQ(Json::parse(result.out).at("sent"), 1);
  EXPECT_THAT(result.err, HasSubstr("--order-column"));

  const Json message = Read().at(0);
  EXPECT_EQ(message.at("event"), Json({{"source", "/shop"},
                                       {"id", "00ff0000-0000-4000-8000-000000000017"},
                                       {"type", "placed"}}));
  EXPECT_EQ(message.at("body"), R"({"by": "Zoë 🙂"})");
  EXPECT_EQ(message.at("ordering_key"), "17");
  EXPECT_EQ(message.at("tag"), "placed");
  EXPECT_THAT(Left(), IsEmpty());
}

TEST_P(Relay, AnyNamesStayNamesAndRowsCanBeMarked) {
  const std::string table = Either(R"("a""b`; ?")", R"(`a"b``; ?`)");
  const auto quoted = [](const char* name) { return Either("\"", "`") + name + Either("\"", "`"); };
  Sql("CREATE TABLE " + table + " (" + quoted("Event Id") + " VARCHAR(20) PRIMARY KEY, " +
      quoted("order") + " INT, body " + Either("BYTEA", "BLOB") +
      ", region TEXT, sent TIMESTAMP NULL, done BOOLEAN)");
  Sql("INSERT INTO " + table + " VALUES ('it''s', 10, " + Either(R"('\x00ff')", "X'00ff'") +
      ", 'eu', NULL, FALSE), ('z', 9, NULL, NULL, NULL, NULL)");
  for (const auto& [flag, column] :
       {std::pair("--sent-at-column", "sent"), {"--sent-flag-column", "done"}}) {
    const Args relay =
        RelayArgs({"--table", Either("public", database_.name().c_str()) + R"(.a"b`; ?)", "--topic",
                   column, "--id-column", "event id", "--order-column", "order", "--payload-column",
                   "body", "--property-column", "region", flag, column, "--once"});
    EXPECT_EQ(CtlJson(relay).at("sent"), 2);
    EXPECT_EQ(CtlJson(relay), Json::parse(R"({"sent": 0, "duplicates": 0, "bad_rows": []})"));
    const Json read = Read(column);
    EXPECT_THAT(Each(Each(read, "event"), "id"), ElementsAre("z", "it's"));
    EXPECT_EQ(read.at(1).at("body_base64"), "AP8=");
    EXPECT_THAT(Each(read, "properties"), ElementsAre(Json::object(), Json({{"region", "eu"}})));
  }
  EXPECT_THAT(Sql("SELECT COUNT(*) FROM " + table + " WHERE sent IS NOT NULL AND done"),
              ElementsAre("2"));
}

TEST_P(Relay, ARowThatCommitsLateWithALowerIdIsNotSkipped) {
  const auto slow = database_.Connect();
  const auto failing = database_.Connect();
  for (const auto& [connection, id] : {std::pair(slow.get(), 1), {failing.get(), 2}}) {
    ASSERT_TRUE(connection->Begin(Isolation::kDefault).ok());
    ASSERT_TRUE(connection->Execute(Insert(id, id, "slow")).ok());
  }
  Sql(Insert(3, 5));
  const Process relay = Start();
  ASSERT_TRUE(Drains()) << relay.err();
  ASSERT_TRUE(failing->Rollback().ok());
  ASSERT_TRUE(slow->Commit().ok());
  ASSERT_TRUE(Drains()) << relay.err();
  EXPECT_THAT(Each(Read(), "body"), ElementsAre("3", "4", "5", "1"));
}

TEST_P(Relay, AKillBetweenSendAndDeleteMakesNoDuplicate) {
  Sql(Insert(1, 40));
  CtlText({"topic", "create", "orders"});
  const auto in_the_way = database_.Connect();
  ASSERT_TRUE(in_the_way->Begin(Isolation::kDefault).ok());
  ASSERT_TRUE(in_the_way->Execute("SELECT id FROM outbox WHERE id = 5 FOR UPDATE").ok());
  const Process relay = Start();
  ASSERT_TRUE(WaitUntil([&] { return Read().size() == 16; })) << relay.err();
  relay.Signal(SIGKILL);
  relay.Wait();
  ASSERT_TRUE(in_the_way->Rollback().ok());

  const Json again = CtlJson(RelayArgs({"--once"}));
  EXPECT_EQ(again.at("duplicates"), 16);
  EXPECT_EQ(again.at("sent"), 24);
  ExpectEachOnceInOrder(40);
}

TEST_P(Relay, TwoRelaysThatAreKilledAgainAndAgainSendEachRowOnceInOrder) {
  constexpr int kRounds = 6;
  constexpr int kRows = 200;
  for (int round = 0; round < kRounds; ++round) {
    Sql(Insert((round * kRows) + 1, (round + 1) * kRows));
    const std::size_t before = Left().size();
    const Process one = Start();
    const Process other = Start();
    ASSERT_TRUE(WaitUntil([&] { return Left().size() < before; })) << one.err();
    for (const Process* relay : {&one, &other}) {
      relay->Signal(SIGKILL);
      EXPECT_EQ(relay->Wait(), 128 + SIGKILL) << relay->err();
    }
  }
  CtlText(RelayArgs({"--once"}));
  ExpectEachOnceInOrder(kRounds * kRows);
}

TEST_P(Relay, OutlivesTheBrokerAndItsDatabaseConnection) {
  FaultProxy proxy(database_.address());
  const Process relay = Start(broker_.address(), database_.UrlVia(proxy.address()));
  const auto says = [&](const std::string& text) {
    return WaitUntil([&] { return relay.err().find(text) != std::string::npos; });
  };
  Sql(Insert(1, 1));
  ASSERT_TRUE(Drains()) << relay.err();

  proxy.RefuseConnections();
  proxy.Cut();
  Sql(Insert(2, 2));
  ASSERT_TRUE(says("Will try again: " + Either("PostgreSQL", "MySQL"))) << relay.err();
  broker_.Kill();
  proxy.Heal();
  ASSERT_TRUE(says("no broker answers")) << relay.err();
  EXPECT_THAT(Left(), ElementsAre("2"));
  broker_.Start();
  ASSERT_TRUE(Drains()) << relay.err();
  ExpectEachOnceInOrder(2);
}

TEST_P(Relay, ABadRowIsNamedAndHoldsUpOnlyItsOwnKey) {
  Sql(Insert(1, 30, "stuck"));
  Sql(Insert(31, 35, "free"));
  Sql("UPDATE outbox SET aggregatetype = 'no spaces' WHERE id = 2");
  Sql("UPDATE outbox SET aggregatetype = NULL, aggregateid = NULL WHERE id = 32");
  Sql("UPDATE outbox SET payload = REPEAT('a', 9000000), aggregateid = NULL WHERE id = 33");
  const ProcessResult once = Ctl(RelayArgs({"--once", "--json", "--batch", "8"}));
  EXPECT_EQ(once.exit_code, 1);
  EXPECT_THAT(Each(Json::parse(once.out).at("bad_rows"), "id"), ElementsAre("2", "32", "33"));
  EXPECT_THAT(once.err, AllOf(ContainsRegex("Row 2 cannot be sent: .*illegal topic.*key stuck"),
                              HasSubstr("Row 32 cannot be sent: its aggregatetype is NULL"),
                              HasSubstr("Row 33 cannot be sent: its data is over the limit")));
  EXPECT_THAT(Each(Read(), "body"), ElementsAre("1", "31", "34", "35"));

  Sql("DELETE FROM outbox WHERE id > 30");
  const Process relay = Start();
  ASSERT_TRUE(WaitUntil([&] { return relay.err().find("Row 2 ") != std::string::npos; }));
  Sql("UPDATE outbox SET aggregatetype = 'orders' WHERE id = 2");
  ASSERT_TRUE(Drains()) << relay.err();
  const std::vector<Json> bodies = Each(Read(), "body");
  ASSERT_EQ(bodies.size(), 33);
  for (int id = 2; id <= 30; ++id) EXPECT_EQ(bodies[id + 2], std::to_string(id));
}

TEST_P(Relay, ARowGoesThoughABadOneWithItsKeyFollowsIt) {
  Sql(Insert(1, 1, "other"));
  Sql(Insert(2, 3, "k"));
  Sql("UPDATE outbox SET aggregatetype = 'no spaces' WHERE id = 1");
  Sql("UPDATE outbox SET aggregatetype = NULL WHERE id = 3");
  EXPECT_EQ(Ctl(RelayArgs({"--once"})).exit_code, 1);
  EXPECT_THAT(Each(Read(), "body"), ElementsAre("2"));
}

TEST_P(Relay, AnIdThatIsNotUniqueStopsItBeforeARowIsLost) {
  Sql(Insert(1, 2));
  for (const char* batch : {"1", "2"}) {
    EXPECT_THAT(Ctl(RelayArgs({"--id-column", "type", "--batch", batch})),
                FailsWith(1, "in two rows"));
    EXPECT_THAT(Left(), ElementsAre("1", "2"));
  }
}

TEST_P(Relay, ATableThatSeemsToKeepSentRowsIsEmptiedOnlyOnRequest) {
  Sql(Insert(1, 1));
  Sql("ALTER TABLE outbox ADD published_at TIMESTAMP NULL");
  EXPECT_THAT(Ctl(RelayArgs({"--once"})), FailsWith(1, "published_at seems to mark sent rows"));
  EXPECT_THAT(Left(), ElementsAre("1"));
  CtlText(RelayArgs({"--once", "--delete", "--topic-prefix", "outbox.event."}));
  EXPECT_THAT(Each(Read("outbox.event.orders"), "body"), ElementsAre("1"));
  EXPECT_THAT(Left(), IsEmpty());
}

TEST_P(Relay, MistakesInItsFlagsAreExplainedAtOnce) {
  Sql(Insert(1, 1));
  EXPECT_THAT(Ctl(RelayArgs({"--table", "outbx"})), FailsWith(1, "outbx"));
  EXPECT_THAT(Ctl(RelayArgs({"--payload-column", "body"})),
              FailsWith(1, "no column body. Give --payload-column one of: id, aggregatetype"));
  EXPECT_THAT(Ctl(RelayArgs({"--batch", "0"})), FailsWith(2, "from 1 to 1024"));
  EXPECT_THAT(Ctl({"relay", "--source", "/shop", "--database", "shop"}),
              FailsWith(2, "must begin with"));
  EXPECT_THAT(Ctl(RelayArgs({"--topic", "no spaces"})), FailsWith(2, "illegal topic"));
  const ReservedPort nobody;
  const std::string url =
      absl::StrReplaceAll(database_.UrlVia(nobody.address()), {{"@", ":hunter2@"}});
  const ProcessResult refused = Ctl({"relay", "--source", "/shop", "--database", url});
  EXPECT_THAT(refused, FailsWith(1, "127.0.0.1"));
  EXPECT_THAT(refused.err, Not(HasSubstr("hunter2")));
  EXPECT_THAT(RunProcess(CtlCommand(nobody.address(), RelayArgs({"--once"}))),
              FailsWith(3, "no broker"));
  EXPECT_THAT(Left(), ElementsAre("1"));
}

INSTANTIATE_TEST_SUITE_P(Servers, Relay, ::testing::Values(Dialect::kPostgres, Dialect::kMySql),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace escrow::testing
