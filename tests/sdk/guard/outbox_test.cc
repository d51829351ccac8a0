// What is particular to the C++ guard's outbox. clients/conformance has the rest.
#include <fstream>
#include <sstream>

#include "absl/strings/str_split.h"
#include "common/status_macros.h"
#include "tests/sdk/guard/fixture.h"
#include "tests/sdk/guard/intercepted.h"

namespace escrow::testing {
namespace {

class OutboxTest : public DatabaseTest {
 protected:
  Producer StartProducer(const std::string& group = "shop") const {
    return Producer::Start({.brokers = {proxy.address()}, .group = group}).value();
  }

  Guard::Work PlaceWithKey(const std::string& order, const std::string& key = "k") const {
    return [this, order, key](Transaction& transaction) {
      ESCROW_RETURN_IF_ERROR(Insert(*db, order));
      return transaction.Send({.topic = "orders", .body = order, .ordering_key = key});
    };
  }

  // By a service that has ended without ever reaching the broker.
  std::string LeaveInOutbox(const Guard::Work& work, const std::string& group = "shop") {
    proxy.RefuseConnections();
    Outcome outcome;
    {
      Producer producer = StartProducer(group);
      outcome = NewGuard(producer).Run(*db, work);
      EXPECT_THAT(producer.Close(), Succeeds());
    }
    proxy.Heal();
    EXPECT_THAT(outcome, IsCommitted());
    EXPECT_TRUE(outcome.in_outbox);
    return outcome.id;
  }

  std::vector<std::string> Waiting() const {
    return database.Query("SELECT id FROM escrow_guard_outbox ORDER BY seq");
  }
};

TEST_P(OutboxTest, AnotherInstanceSendsItUnderItsOwnId) {
  const std::string id = LeaveInOutbox(PlaceWithKey("a"));
  Producer producer = NewProducer();
  Guard guard = NewGuard(producer);
  EXPECT_THAT(guard.Run(*db, PlaceWithKey("b")), IsCommitted());
  EXPECT_TRUE(WaitForBodies({"a", "b"}));
  EXPECT_EQ(StateOf(id), v1::TRANSACTION_STATE_COMMITTED);
  EXPECT_THAT(Waiting(), IsEmpty());
}

TEST_P(OutboxTest, ALostReplyMakesNoDuplicateAndReleasesNothingMeantForARollback) {
  Producer producer = StartProducer();
  Guard guard = NewGuard(producer, {.prepare_timeout = std::chrono::milliseconds(200)});
  proxy.DiscardReplies();
  const Outcome outcome = guard.Run(*db, [&](Transaction& transaction) {
    ESCROW_RETURN_IF_ERROR(transaction.Send(Order("placed")));
    return transaction.Send({.topic = "orders", .body = "failed", .on_rollback = true});
  });
  EXPECT_THAT(outcome, IsCommitted());
  EXPECT_TRUE(outcome.in_outbox);
  proxy.Cut();
  proxy.Heal();
  ASSERT_TRUE(WaitUntil([&] { return Waiting().empty(); }));
  ASSERT_TRUE(WaitForState(outcome.id, v1::TRANSACTION_STATE_COMMITTED));
  EXPECT_THAT(Bodies(), ElementsAre("placed"));
}

TEST_P(OutboxTest, ARollbackToASavepointTakesTheRowsWithIt) {
  proxy.RefuseConnections();
  Producer producer = StartProducer();
  Guard guard = NewGuard(producer);
  ASSERT_THAT(db->Begin(Isolation::kDefault), Succeeds());
  const Joined kept = guard.Join(*db, PlaceWithKey("kept")).value();
  ASSERT_THAT(db->Execute("SAVEPOINT s"), Succeeds());
  const Joined undone = guard.Join(*db, PlaceWithKey("undone")).value();
  ASSERT_THAT(db->Execute("ROLLBACK TO SAVEPOINT s"), Succeeds());
  ASSERT_THAT(db->Commit(), Succeeds());
  EXPECT_THAT(guard.Settle(kept), IsCommitted());
  EXPECT_THAT(guard.Settle(undone), IsNotDone("rolled back"));
  EXPECT_EQ(guard.Backlog().value().messages, 1);
  proxy.Heal();
  EXPECT_TRUE(WaitForBodies({"kept"}));
}

TEST_P(OutboxTest, AnIdThatWasPrunedWhileItWaitedIsPutBack) {
  const std::string id = LeaveInOutbox(PlaceWithKey("a"));
  database.Query("DELETE FROM escrow_guard WHERE id = '" + id + "'");
  Producer producer = NewProducer();
  const Guard guard = NewGuard(producer);
  EXPECT_TRUE(WaitForBodies({"a"}));
  EXPECT_THAT(GuardedIds(), ElementsAre(id));
}

TEST_P(OutboxTest, ADamagedRowOrAnotherGroupsHoldsUpOnlyItsKey) {
  const std::string damaged = LeaveInOutbox(PlaceWithKey("damaged", "1"));
  database.Query("UPDATE escrow_guard_outbox SET message = '!'");
  const std::string foreign = LeaveInOutbox(PlaceWithKey("foreign", "2"), "warehouse");
  const std::string first = LeaveInOutbox(PlaceWithKey("behind damaged", "1"));
  const std::string second = LeaveInOutbox(PlaceWithKey("behind foreign", "2"));
  LeaveInOutbox(PlaceWithKey("free", "3"));

  Collected<std::string> warnings;
  Producer producer = NewProducer();
  Guard guard = NewGuard(producer, {.on_warning = warnings.Sink()});
  ASSERT_TRUE(WaitForBodies({"free"}));
  EXPECT_THAT(Waiting(), ElementsAre(damaged, foreign, first, second));
  EXPECT_EQ(guard.Backlog().value().refused, 1);
  EXPECT_THAT(warnings.values(), ::testing::Contains(HasSubstr("does not hold a message")));

  Producer warehouse = NewProducer({.group = "warehouse"});
  const Guard other = NewGuard(warehouse);
  ASSERT_TRUE(WaitForBodies({"free", "foreign", "behind foreign"}));
  database.Query("DELETE FROM escrow_guard_outbox WHERE id = '" + damaged + "'");
  EXPECT_TRUE(WaitForBodies({"free", "foreign", "behind foreign", "behind damaged"}));
}

TEST_P(OutboxTest, TheNormalPathMakesTwoStatementsOnTheWorksConnection) {
  Producer producer = NewProducer();
  Guard guard = NewGuard(producer, {.auto_prune = false});
  std::vector<std::string> statements;
  Intercepted watched(*db, {}, [&](const std::string& sql) {
    if (!sql.starts_with("PRAGMA")) statements.push_back(sql);
    return sql;
  });
  const Outcome outcome = guard.Run(watched, PlaceWithKey("a"));
  EXPECT_THAT(outcome, IsCommitted());
  EXPECT_FALSE(outcome.in_outbox);
  const auto inserts = HasSubstr("INSERT INTO escrow_guard ");
  if (GetParam() == Dialect::kPostgres) {
    EXPECT_THAT(statements, ElementsAre(HasSubstr("SELECT txid_current()"), inserts));
  } else {
    EXPECT_THAT(statements, ElementsAre(inserts, HasSubstr("UNION")));
  }
}

TEST_P(OutboxTest, TheManualsTableWorks) {
  std::stringstream manual;
  manual << std::ifstream(SourcePath("docs/guard.md")).rdbuf();
  const std::string start = "CREATE TABLE escrow_guard_outbox";
  const std::vector<std::string> parts = absl::StrSplit(manual.str(), start);
  const std::string& definition = parts.at(1 + static_cast<std::size_t>(GetParam()));
  database.Query(start + definition.substr(0, definition.find(';')));
  LeaveInOutbox(PlaceWithKey("a"));
  Producer producer = NewProducer();
  const Guard guard = NewGuard(producer);
  EXPECT_TRUE(WaitForBodies({"a"}));
}

using OwnIdTest = OutboxTest;

TEST_P(OwnIdTest, TheApplicationsLastInsertedIdStays) {
  const bool is_mysql = GetParam() == Dialect::kMySql;
  database.Query(std::string("CREATE TABLE numbered (n INTEGER PRIMARY KEY") +
                 (is_mysql ? " AUTO_INCREMENT) AUTO_INCREMENT = 70" : ")"));
  LeaveInOutbox([&](Transaction& transaction) {
    const std::string number = is_mysql ? "NULL" : "70";
    ESCROW_RETURN_IF_ERROR(db->Execute("INSERT INTO numbered VALUES (" + number + ")").status());
    return transaction.Send(Order("a"));
  });
  EXPECT_EQ(ValueOf(*db, is_mysql ? "SELECT LAST_INSERT_ID()" : "SELECT last_insert_rowid()"),
            "70");
}

ESCROW_TEST_ON_EACH_DATABASE(OutboxTest);
ESCROW_TEST_ON(OwnIdTest, Dialect::kMySql, Dialect::kSqlite);

}  // namespace
}  // namespace escrow::testing
