// Guard::Run's short way on PostgreSQL: one statement, which is prepared where that is safe.
#include "escrow/postgres.h"

#include <cstdio>

#include "absl/strings/str_split.h"
#include "common/status_macros.h"
#include "tests/sdk/guard/fixture.h"
#include "tests/sdk/guard/intercepted.h"
#include "tests/support/temp_dir.h"

namespace escrow::testing {
namespace {

using OneStatementTest = GuardedTest;

TEST_P(OneStatementTest, RunMakesThreeRoundTripsWithBeginAndCommit) {
  const std::shared_ptr<PGconn> connection(PQconnectdb(database.url().c_str()), PQfinish);
  const TempDir dir;
  const auto round_trips = [&](const Message& message) {
    const std::string path = dir.path() / "trace";
    {
      const std::shared_ptr<FILE> trace(std::fopen(path.c_str(), "we"), std::fclose);
      PQtrace(connection.get(), trace.get());
      EXPECT_THAT(guard.Run(connection.get(), [&](Transaction& txn) { return txn.Send(message); }),
                  IsCommitted());
      PQuntrace(connection.get());
    }
    const std::vector<std::string> turns = absl::StrSplit(ReadFile(path), "ReadyForQuery");
    return turns.size() - 1;
  };
  EXPECT_EQ(round_trips(Order("a")), 3);
  EXPECT_EQ(round_trips({.topic = "orders", .body = "b", .ordering_key = "k"}), 3);
  EXPECT_THAT(Bodies(), ElementsAre("a", "b"));
  for (int i = 0; i < 5; ++i) round_trips(Order("prepares"));
  EXPECT_EQ(round_trips(Order("c")), 3);
}

TEST_P(OneStatementTest, WorkThatGoesOnInAnotherTransactionSendsNothing) {
  for (const std::string end : {"ROLLBACK", "COMMIT"}) {
    const Outcome outcome = guard.Run(*db, [&](Transaction& transaction) {
      ESCROW_RETURN_IF_ERROR(Place(*db, "before " + end)(transaction));
      ESCROW_RETURN_IF_ERROR(db->Execute(end + " AND CHAIN").status());
      return Place(*db, "after " + end)(transaction);
    });
    EXPECT_THAT(outcome, IsUnknown("must not commit"));
  }
  EXPECT_THAT(Orders(), ElementsAre("before COMMIT"));
  EXPECT_THAT(Bodies(), IsEmpty());
  EXPECT_THAT(GuardedIds(), IsEmpty());
}

TEST_P(OneStatementTest, WorkMayUseSavepointsAndResetItsSettings) {
  const auto work = [&](Transaction& transaction) {
    for (const char* sql : {"SAVEPOINT a", "INSERT INTO orders VALUES ('undone')", "ROLLBACK TO a",
                            "RESET ALL", "SAVEPOINT left_open"}) {
      ESCROW_RETURN_IF_ERROR(db->Execute(sql).status());
    }
    return Place(*db, "a")(transaction);
  };
  const Outcome outcome = guard.Run(*db, work);
  EXPECT_THAT(outcome, IsCommitted());
  EXPECT_THAT(Orders(), ElementsAre("a"));
  EXPECT_THAT(GuardedIds(), ElementsAre(outcome.id));
}

TEST_P(OneStatementTest, AnIdThatIsTakenIsRetriedUnderANewOne) {
  std::vector<std::string> ids;
  const Outcome outcome = guard.Run(*db, [&](Transaction& transaction) {
    if (ids.empty()) database.Query("INSERT INTO escrow_guard VALUES (?, 0)", {transaction.id()});
    ids.push_back(transaction.id());
    return Place(*db, "a")(transaction);
  });
  EXPECT_THAT(outcome, IsCommitted());
  EXPECT_THAT(ids, ElementsAre(Not(outcome.id), outcome.id));
  EXPECT_THAT(Bodies(), ElementsAre("a"));
}

ESCROW_TEST_ON(OneStatementTest, Dialect::kPostgres);

class PreparedTest : public GuardedTest {
 protected:
  Outcome PlaceNext() {
    return guard.Run(connection.get(), Place(session, std::to_string(++placed)),
                     {.max_attempts = 1});
  }
  // Gives the number of statements that are prepared afterwards.
  std::string PlaceSeveral() {
    for (int i = 0; i < 6; ++i) EXPECT_THAT(PlaceNext(), IsCommitted());
    return ValueOf(session, "SELECT count(*) FROM pg_prepared_statements");
  }

  const std::shared_ptr<PGconn> connection{PQconnectdb(database.url().c_str()), PQfinish};
  PostgresDatabase session{connection.get()};
  int placed = 0;
};

TEST_P(PreparedTest, AResetOfTheConnectionOrItsSessionFailsNoTransaction) {
  EXPECT_EQ(PlaceSeveral(), "2");
  PQreset(connection.get());
  EXPECT_EQ(PlaceSeveral(), "2");
  ASSERT_THAT(session.Execute("DISCARD ALL"), Succeeds());
  EXPECT_EQ(PlaceSeveral(), "0");
  EXPECT_EQ(Bodies().size(), placed);
}

TEST_P(PreparedTest, WorkThatDeallocatesRunsOnceMore) {
  EXPECT_EQ(PlaceSeveral(), "2");
  int runs = 0;
  const auto work = [&](Transaction& transaction) {
    ++runs;
    ESCROW_RETURN_IF_ERROR(session.Execute("DEALLOCATE ALL").status());
    return Place(session, "a")(transaction);
  };
  EXPECT_THAT(guard.Run(connection.get(), work), IsCommitted());
  EXPECT_EQ(runs, 2);
  EXPECT_EQ(Bodies().size(), placed + 1);
}

TEST_P(PreparedTest, EveryCheckIsStillMadeEachTime) {
  EXPECT_EQ(PlaceSeveral(), "2");
  ASSERT_THAT(session.Execute("SET synchronous_commit = off"), Succeeds());
  Intercepted watched(session, [&] {
    EXPECT_EQ(ValueOf(session, "SHOW synchronous_commit"), "on");
    return session.Commit();
  });
  EXPECT_THAT(guard.Run(watched, Place(session, "a")), IsCommitted());
  const auto chain = [&](Transaction&) { return session.Execute("COMMIT AND CHAIN").status(); };
  EXPECT_THAT(guard.Run(session, chain), IsUnknown("must not commit"));

  database.Query("CREATE SCHEMA other");
  database.Query("CREATE TABLE other.escrow_guard (LIKE escrow_guard INCLUDING ALL)");
  ASSERT_THAT(session.Execute("SET search_path = other, public"), Succeeds());
  EXPECT_THAT(PlaceNext(), IsNotDone("another database"));
  ASSERT_THAT(session.Execute("RESET search_path"), Succeeds());
  database.Query("ALTER TABLE escrow_guard SET UNLOGGED");
  EXPECT_THAT(PlaceNext(), IsNotDone("unlogged"));
}

ESCROW_TEST_ON(PreparedTest, Dialect::kPostgres);

}  // namespace
}  // namespace escrow::testing
