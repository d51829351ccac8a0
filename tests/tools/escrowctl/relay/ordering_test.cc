// The rows of a key keep their order, and nothing holds up the other keys.
#include <csignal>

#include "tests/tools/escrowctl/relay/relay_fixture.h"

namespace escrow::testing {
namespace {

// In one transaction, under ids that sort otherwise.
std::string InsertAnOrdersLife(const std::string& columns) {
  std::string sql = "INSERT INTO outbox " + columns + " VALUES ";
  for (const auto& [digit, step] : {std::pair("7", "Created"),
                                    {"5", "Paid"},
                                    {"3", "Packed"},
                                    {"1", "Shipped"},
                                    {"9", "Delivered"}}) {
    absl::StrAppend(&sql, sql.ends_with(')') ? ", " : "", "('", digit,
                    "0000000-0000-4000-8000-00000000000", digit, "', 'orders', '17', 'step', '",
                    step, "')");
  }
  return sql;
}

TEST_P(Relay, RandomIdsAreRefusedWithAStatementThatMendsTheTable) {
  Create("id UUID PRIMARY KEY");
  const ProcessResult refused = Ctl(DeleteOnce());
  EXPECT_THAT(refused, FailsWith(1, "no column of outbox tells the order"));
  EXPECT_THAT(Ctl(DeleteOnce({"--order-column", "id"})), FailsWith(1, "Only an integer"));
  FollowAdvice(refused);
  // A service whose INSERT names no columns goes on working.
  Sql(InsertAnOrdersLife(""));
  CtlText(DeleteOnce({"--batch", "2"}));
  EXPECT_THAT(Bodies(), ElementsAre("Created", "Paid", "Packed", "Shipped", "Delivered"));
}

TEST_P(Relay, ATimeIsRefusedAsTheOrderAndUnorderedNeedsNone) {
  Create("id UUID PRIMARY KEY, created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP");
  Sql(InsertAnOrdersLife("(id, aggregatetype, aggregateid, type, payload)"));
  const ProcessResult refused = Ctl(DeleteOnce({"--order-column", "created_at"}));
  EXPECT_THAT(refused, FailsWith(1, "created_at is of the type timestamp"));
  EXPECT_THAT(refused.err, HasSubstr("ADD COLUMN seq BIGINT"));
  EXPECT_EQ(Left().size(), 5);

  Sql("UPDATE outbox SET aggregatetype = NULL WHERE payload = 'Shipped'");
  EXPECT_EQ(Ctl(DeleteOnce({"--unordered", "--batch", "2"})).exit_code, 1);
  EXPECT_THAT(Bodies(), ::testing::UnorderedElementsAre("Created", "Paid", "Packed", "Delivered"));
}

TEST_P(Relay, NumbersThatTheServiceMakesCountOnlyOnRequest) {
  Create("id BIGINT PRIMARY KEY");
  // Too close for a double to tell apart.
  Sql("INSERT INTO outbox VALUES (9007199254740992, NULL, 'a', 't', '0'), "
      "(9007199254740993, 'orders', 'b', 't', '1'), (9007199254740994, 'orders', 'b', 't', '2')");
  EXPECT_THAT(Ctl(DeleteOnce()), FailsWith(1, "name it with --order-column"));
  EXPECT_EQ(Ctl(DeleteOnce({"--order-column", "id", "--batch", "1"})).exit_code, 1);
  ExpectEachOnceInOrder(2);
  EXPECT_THAT(Left(), ElementsAre("9007199254740992"));
}

TEST_P(Relay, RowsOfAKeyThatShareTheirOrderAreNotSent) {
  Create("id INT PRIMARY KEY, version INT");
  Sql("INSERT INTO outbox VALUES (1, 2, 'orders', 'a', 't', 'a2'), "
      "(2, 2, 'orders', 'a', 't', 'a2'), (3, 3, 'orders', 'a', 't', 'a3'), "
      "(4, 1, 'orders', 'a', 't', 'a1'), (5, 2, 'orders', 'b', 't', 'b2'), "
      "(6, 2, 'customers', 'b', 't', 'b2')");
  for (const char* batch : {"1", "256"}) {
    const ProcessResult once = Ctl(DeleteOnce({"--order-column", "version", "--batch", batch}));
    EXPECT_EQ(once.exit_code, 1);
    EXPECT_THAT(once.err, ContainsRegex("Row 1 cannot be sent: .*the same version.*ADD COLUMN"));
    EXPECT_THAT(Left(), ElementsAre("1", "2", "3"));
  }
  EXPECT_THAT(Bodies(), ElementsAre("a1", "b2"));

  Sql("UPDATE outbox SET version = NULL WHERE id = 2");
  EXPECT_THAT(Ctl(DeleteOnce({"--order-column", "version", "--batch", "1"})),
              FailsWith(1, "version is NULL in a row"));
  EXPECT_THAT(Left(), ElementsAre("1", "2", "3"));
}

TEST_P(Relay, ATableThatOnlySeemsFitIsRefusedWithAStatementThatMendsIt) {
  Sql(Insert(1, 2));
  Sql(Either("ALTER SEQUENCE outbox_id_seq CACHE 20", "ALTER TABLE outbox ENGINE = MyISAM"));
  const ProcessResult refused = Ctl(DeleteOnce());
  EXPECT_THAT(refused, FailsWith(1, Either("range of numbers for id", "not an InnoDB table")));
  FollowAdvice(refused);
  CtlText(DeleteOnce());
  ExpectEachOnceInOrder(2);
}

TEST_P(Relay, ARowThatCommitsLateWithALowerIdIsNotSkipped) {
  const auto slow = Hold(Insert(1, 1, "slow"));
  const auto failing = Hold(Insert(2, 2, "slow"));
  Sql(Insert(3, 5));
  const Process relay = Start();
  ASSERT_TRUE(Drains()) << relay.err();
  ASSERT_TRUE(failing->Rollback().ok());
  ASSERT_TRUE(slow->Commit().ok());
  ASSERT_TRUE(Drains()) << relay.err();
  EXPECT_THAT(Bodies(), ElementsAre("3", "4", "5", "1"));
}

TEST_P(Relay, ARowThatCommitsBehindAStuckOneIsNotOvertaken) {
  const auto slow = Hold(Insert(1, 1));
  Sql(Insert(2, 2, "stuck"));
  Sql("UPDATE outbox SET aggregatetype = NULL WHERE id = 2");
  const Process relay = Start();
  ASSERT_TRUE(Says(relay, "Row 2 cannot be sent")) << relay.err();
  ASSERT_TRUE(slow->Execute(Insert(3, 3)).ok());
  ASSERT_TRUE(slow->Commit().ok());
  ASSERT_TRUE(DrainsTo({"2"})) << relay.err();
  EXPECT_THAT(Bodies(), ElementsAre("1", "3"));
}

TEST_P(Relay, ALockedRowHoldsUpOnlyTheLaterRowsWithItsKey) {
  // "K" is another key, though MySQL compares it as equal.
  Sql(InsertKeyed(1, 600, "CASE WHEN seq IN (1, 2, 3, 300, 600) THEN 'k' ELSE 'K' END"));
  const auto lock = Hold("SELECT id FROM outbox WHERE id = 2 FOR UPDATE");
  const ProcessResult once = Ctl(DeleteOnce({"--json"}));
  EXPECT_EQ(once.exit_code, 1);
  EXPECT_EQ(Json::parse(once.out).at("locked_rows"), Json({"2"}));
  EXPECT_THAT(Left(), ElementsAre("2", "3", "300", "600"));
  EXPECT_EQ(Bodies().size(), 596);

  const Process relay = Start();
  ASSERT_TRUE(Says(relay, "Row 2 is locked")) << relay.err();
  ASSERT_TRUE(lock->Execute("UPDATE outbox SET payload = 'changed' WHERE id = 2").ok());
  ASSERT_TRUE(lock->Commit().ok());
  ASSERT_TRUE(Drains()) << relay.err();
  const std::vector<Json> bodies = Bodies();
  ASSERT_EQ(bodies.size(), 600);
  EXPECT_THAT(std::vector(bodies.end() - 4, bodies.end()),
              ElementsAre("changed", "3", "300", "600"));
}

TEST_P(Relay, AnyNumberOfLockedAndBadRowsIsPassedAndNotOvertaken) {
  // Rows 1 to 2,400 have a key each, and each has a later row.
  Sql(InsertKeyed(1, 4800, "MOD(seq, 2400)"));
  Sql(Insert(4801, 4801, "free"));
  Sql("UPDATE outbox SET aggregatetype = NULL WHERE id BETWEEN 1201 AND 2400");
  const auto lock = Hold("SELECT id FROM outbox WHERE id <= 1200 FOR UPDATE");
  const Process relay(CtlCommand(broker_.address(), DeleteOnce({"--json", "--batch", "1024"})));
  EXPECT_EQ(relay.Wait(), 1);
  EXPECT_THAT(relay.err(), HasSubstr("1200 that cannot be sent, 1200 that are locked"));
  EXPECT_EQ(Json::parse(relay.out()).at("bad_rows").size(), 1000);
  EXPECT_THAT(Bodies(), ElementsAre("4801"));
}

TEST_P(Relay, ABadRowIsNamedAndHoldsUpOnlyItsOwnKey) {
  Sql(Insert(1, 30, "stuck"));
  Sql(Insert(31, 35, "free"));
  Sql("UPDATE outbox SET aggregatetype = 'no spaces' WHERE id = 2");
  Sql("UPDATE outbox SET aggregatetype = NULL, aggregateid = NULL WHERE id = 32");
  Sql("UPDATE outbox SET payload = REPEAT('a', 9000000), aggregateid = NULL WHERE id = 33");
  const ProcessResult once = Ctl(DeleteOnce({"--json", "--batch", "8"}));
  EXPECT_EQ(once.exit_code, 1);
  EXPECT_THAT(Each(Json::parse(once.out).at("bad_rows"), "id"), ElementsAre("2", "32", "33"));
  EXPECT_THAT(once.err, AllOf(ContainsRegex("Row 2 cannot be sent: .*illegal topic.*key stuck"),
                              HasSubstr("Row 32 cannot be sent: its aggregatetype is NULL"),
                              HasSubstr("Row 33 cannot be sent: the body has")));
  EXPECT_THAT(Bodies(), ElementsAre("1", "31", "34", "35"));

  Sql("DELETE FROM outbox WHERE id > 30");
  const Process relay = Start();
  ASSERT_TRUE(Says(relay, "Row 2 "));
  Sql("UPDATE outbox SET aggregatetype = 'orders' WHERE id = 2");
  ASSERT_TRUE(Drains()) << relay.err();
  const std::vector<Json> bodies = Bodies();
  ASSERT_EQ(bodies.size(), 33);
  for (int id = 2; id <= 30; ++id) EXPECT_EQ(bodies[id + 2], std::to_string(id));
}

TEST_P(Relay, ARowGoesThoughABadOneWithItsKeyFollowsIt) {
  Sql(Insert(1, 1, "other"));
  Sql(Insert(2, 3, "k"));
  Sql("UPDATE outbox SET aggregatetype = 'no spaces' WHERE id = 1");
  Sql("UPDATE outbox SET aggregatetype = NULL WHERE id = 3");
  EXPECT_EQ(Ctl(DeleteOnce()).exit_code, 1);
  EXPECT_THAT(Bodies(), ElementsAre("2"));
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
  CtlText(DeleteOnce());
  ExpectEachOnceInOrder(kRounds * kRows);
}

}  // namespace
}  // namespace escrow::testing
