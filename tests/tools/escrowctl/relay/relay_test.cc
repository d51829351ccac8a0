// What a row becomes, and how the relay treats its flags and its connections.
#include "absl/strings/str_replace.h"
#include "escrow/database_url.h"
#include "tests/support/fault_proxy.h"
#include "tests/support/pgbouncer.h"
#include "tests/tools/escrowctl/relay/relay_fixture.h"

namespace escrow::testing {
namespace {

TEST_P(Relay, DebeziumsColumnsNeedNoFlags) {
  Sql("DROP TABLE outbox");
  Sql("CREATE TABLE outbox (id " + Either("UUID", "BINARY(16)") +
      " PRIMARY KEY, aggregatetype VARCHAR(255), "
      "aggregateid VARCHAR(255), type VARCHAR(255), payload " +
      Either("JSONB", "JSON") + ")");
  FollowAdvice(Ctl(DeleteOnce()));
  Sql("INSERT INTO outbox VALUES (" + Either("", "X") +
      R"('00ff0000000040008000000000000017', 'orders', '17', 'placed', '{"by": "Zoë 🙂"}'))");
  const ProcessResult result = Ctl(DeleteOnce({"--json"}));
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_EQ(Json::parse(result.out).at("sent"), 1);
  EXPECT_THAT(result.err, HasSubstr("order from seq"));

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
    EXPECT_EQ(CtlJson(relay), Json::parse(R"({"sent": 0, "duplicates": 0, "bad_rows": [],
                                                "locked_rows": []})"));
    const Json read = Read(column);
    EXPECT_THAT(Each(Each(read, "event"), "id"), ElementsAre("z", "it's"));
    EXPECT_EQ(read.at(1).at("body_base64"), "AP8=");
    EXPECT_THAT(Each(read, "properties"), ElementsAre(Json::object(), Json({{"region", "eu"}})));
  }
  EXPECT_THAT(Sql("SELECT COUNT(*) FROM " + table + " WHERE sent IS NOT NULL AND done"),
              ElementsAre("2"));
}

TEST_P(Relay, AJsonColumnBecomesProperties) {
  Sql(InsertKeyed(1, 6, "seq"));
  Sql("ALTER TABLE outbox ADD headers " + Either("JSON", "TEXT"));
  Sql(R"(UPDATE outbox SET headers = ' {"by": "Zoë", "n": 12345678901234567890.10, "yes": true,
         "none": null, "list": [1, 2], "type": "hidden"}' WHERE id = 1)");
  Sql("UPDATE outbox SET headers = 'null' WHERE id = 2");
  Sql("UPDATE outbox SET headers = '[]' WHERE id = 4");
  Sql("UPDATE outbox SET headers = " + Either("CAST(", "(") +
      "CONCAT('{\"a\":', REPEAT('[', 500), REPEAT(']', 500), '}')" + Either(" AS JSON)", ")") +
      " WHERE id = 5");
  Sql("UPDATE outbox SET headers = " + Either(R"('{"a": "\ud800"}')", R"('{"a": ')") +
      " WHERE id = 6");
  const ProcessResult once =
      Ctl(DeleteOnce({"--headers-column", "headers", "--property-column", "type"}));
  EXPECT_THAT(once.err, AllOf(HasSubstr("Row 4 cannot be sent: its headers is not one JSON object"),
                              ContainsRegex("Row 5 cannot be sent: its headers: .*nested"),
                              HasSubstr("Row 6 cannot be sent: its headers: it is not JSON")));
  const Json plain = {{"type", "placed"}};
  EXPECT_THAT(Each(Read(), "properties"), ElementsAre(Json({{"by", "Zoë"},
                                                            {"n", "12345678901234567890.10"},
                                                            {"yes", "true"},
                                                            {"list", "[1, 2]"},
                                                            {"type", "placed"}}),
                                                      plain, plain));
}

TEST_P(Relay, AnOversizedValueIsRefusedUnreadAndTheLargestBodiesGo) {
  Sql("DROP TABLE outbox");
  const std::string text = Either(" TEXT", " LONGTEXT");
  Sql("CREATE TABLE outbox (id SERIAL, topic" + text + ", aggregateid" + text + ", type" + text +
      ", headers" + text + ", region" + text + ", payload" + text + ")");
  for (const char* column : {"topic", "aggregateid", "type", "headers", "region", "payload"}) {
    Sql(absl::StrCat("INSERT INTO outbox (", column, ") VALUES (REPEAT('a', 9000000))"));
  }
  for (int i = 0; i < 3; ++i)
    Sql("INSERT INTO outbox (topic, payload) VALUES ('orders', REPEAT('a', 4194304))");
  const ProcessResult once =
      Ctl(DeleteOnce({"--json", "--headers-column", "headers", "--property-column", "region"}));
  const Json result = Json::parse(once.out);
  EXPECT_EQ(result.at("sent"), 3);
  EXPECT_THAT(
      Each(result.at("bad_rows"), "cause"),
      ElementsAre(HasSubstr("have 9000000 bytes"), HasSubstr("its key is over the limit"),
                  HasSubstr("have 9000000 bytes"), HasSubstr("have 9000000 bytes"),
                  HasSubstr("have 9000000 bytes"), HasSubstr("the body has 9000000 bytes")));
}

TEST_P(Relay, OutlivesTheBrokerAndItsDatabaseConnection) {
  FaultProxy proxy(database_.address());
  const Process relay = Start(broker_.address(), database_.UrlVia(proxy.address()));
  Sql(Insert(1, 1));
  ASSERT_TRUE(Drains()) << relay.err();

  proxy.RefuseConnections();
  proxy.Cut();
  Sql(Insert(2, 2));
  ASSERT_TRUE(Says(relay, "Will try again: " + Either("PostgreSQL", "MySQL"))) << relay.err();
  broker_.Kill();
  proxy.Heal();
  ASSERT_TRUE(Says(relay, "no broker answers")) << relay.err();
  EXPECT_THAT(Left(), ElementsAre("2"));
  broker_.Start();
  ASSERT_TRUE(Drains()) << relay.err();
  ExpectEachOnceInOrder(2);
}

TEST_P(Relay, MistakesInItsFlagsAreExplainedAtOnce) {
  Sql(Insert(1, 1));
  EXPECT_THAT(Ctl(DeleteOnce({"--table", "outbx"})), FailsWith(1, "outbx"));
  EXPECT_THAT(Ctl(DeleteOnce({"--payload-column", "body"})),
              FailsWith(1, "no column body. Give --payload-column one of: id, aggregatetype"));
  EXPECT_THAT(Ctl(DeleteOnce({"--batch", "0"})), FailsWith(2, "from 1 to 1024"));
  EXPECT_THAT(Ctl({"relay", "--delete", "--source", "/shop", "--database", "shop"}),
              FailsWith(2, "must begin with"));
  EXPECT_THAT(Ctl(DeleteOnce({"--topic", "no spaces"})), FailsWith(2, "illegal topic"));
  EXPECT_THAT(Ctl(RelayArgs({"--sent-at-column", "id"})), FailsWith(1, "id is never NULL"));
  EXPECT_THAT(Ctl(DeleteOnce({"--sent-at-column", "type"})), FailsWith(2, "excludes"));
  EXPECT_THAT(Ctl(DeleteOnce({"--status-column", "type"})), FailsWith(2, "--pending-value"));
  EXPECT_THAT(Ctl(RelayArgs({"--status-column", "type", "--pending-value", "placed"})),
              FailsWith(2, "--sent-value or --delete"));
  const ReservedPort nobody;
  const std::string url =
      absl::StrReplaceAll(database_.UrlVia(nobody.address()), {{"@", ":hunter2@"}});
  const ProcessResult refused = Ctl({"relay", "--delete", "--source", "/shop", "--database", url});
  EXPECT_THAT(refused, FailsWith(1, "127.0.0.1"));
  EXPECT_THAT(refused.err, Not(HasSubstr("hunter2")));
  EXPECT_THAT(RunProcess(CtlCommand(nobody.address(), DeleteOnce())), FailsWith(3, "no broker"));
  EXPECT_THAT(Left(), ElementsAre("1"));
}

INSTANTIATE_TEST_SUITE_P(Servers, Relay, ::testing::Values(Dialect::kPostgres, Dialect::kMySql),
                         ::testing::PrintToStringParamName());

class RelayBehindPgBouncer : public Relay {};

TEST_P(RelayBehindPgBouncer, LeavesNoSettingToOtherClients) {
  Sql("ALTER DATABASE " + database_.name() + " SET default_transaction_isolation = serializable");
  const PgBouncer pooler(database_);
  const std::unique_ptr<Database> other = OpenDatabase(pooler.url()).value();
  const auto session = [&] {
    return other->Execute("SELECT pg_backend_pid(), name, setting FROM pg_settings ORDER BY name")
        .value()
        .rows;
  };
  const auto before = session();
  Sql(Insert(1, 40));
  const Process relay = Start(broker_.address(), pooler.url());
  ASSERT_TRUE(Drains()) << relay.err();
  EXPECT_EQ(session(), before);
  ExpectEachOnceInOrder(40);
}

INSTANTIATE_TEST_SUITE_P(Servers, RelayBehindPgBouncer, ::testing::Values(Dialect::kPostgres),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace escrow::testing
