// What only a database server can do to a transaction.
#include <thread>

#include "common/status_macros.h"
#include "tests/sdk/guard/fixture.h"
#include "tests/sdk/guard/intercepted.h"

namespace escrow::testing {
namespace {

class ServerTest : public GuardedTest {
 protected:
  // Places "a" on a connection that breaks during COMMIT, after or before the server has it.
  Outcome PlaceAndLoseCommit(Guard& through, bool arrives) {
    const std::unique_ptr<Database> distant = OpenDatabase(database.UrlVia(wire.address())).value();
    Intercepted watched(*distant, [&] {
      arrives ? wire.DiscardReplies() : wire.HoldRequests();
      const std::jthread cutter([&] {
        EXPECT_TRUE(WaitUntil([&] { return wire.discarded_bytes() + wire.held_bytes() > 0; }));
        // What was discarded may be the reply to a guard's look at its outbox.
        EXPECT_TRUE(WaitUntil([&] { return !arrives || !Orders().empty(); }));
        wire.RefuseConnections();
        wire.Cut();
      });
      return distant->Commit();
    });
    return through.Run(watched, Place(*distant, "a"));
  }

  Guard NewGuardBehindWire(Producer& owner) {
    return NewGuard(owner,
                    {.connect = [this] { return OpenDatabase(database.UrlVia(wire.address())); }});
  }

  FaultProxy wire{database.address()};
};

TEST_P(ServerTest, ALostReplyToCommitIsFoundCommitted) {
  EXPECT_THAT(PlaceAndLoseCommit(guard, /*arrives=*/true), IsCommitted());
  EXPECT_THAT(Orders(), ElementsAre("a"));
  EXPECT_THAT(Bodies(), ElementsAre("a"));
}

TEST_P(ServerTest, ALostCommitIsFoundNotDone) {
  Producer other = NewProducer();
  Guard patient = NewGuard(other, {.lock_timeout = kPatience});
  const Outcome outcome = PlaceAndLoseCommit(patient, /*arrives=*/false);
  EXPECT_THAT(outcome, IsNotDone("COMMIT was not confirmed"));
  EXPECT_TRUE(WaitForState(outcome.id, v1::TRANSACTION_STATE_ROLLED_BACK));
  EXPECT_THAT(Orders(), IsEmpty());
}

TEST_P(ServerTest, ALostReplyIsUnknownWhileTheDatabaseIsAway) {
  Producer other = NewProducer();
  Guard distant = NewGuardBehindWire(other);
  const Outcome outcome = PlaceAndLoseCommit(distant, /*arrives=*/true);
  EXPECT_THAT(outcome, IsUnknown("check-back will settle"));
  EXPECT_EQ(StateOf(outcome.id), v1::TRANSACTION_STATE_PENDING);
  CheckNow(outcome.id);
  EXPECT_TRUE(WaitForBodies({"a"}));
}

TEST_P(ServerTest, TheGuardReplacesAConnectionThatWasLostWhileIdle) {
  Producer other = NewProducer();
  Guard distant = NewGuardBehindWire(other);
  ASSERT_THAT(db->Begin(Isolation::kDefault), Succeeds());
  const Joined joined = distant.Join(*db, Place(*db, "a")).value();
  ASSERT_THAT(db->Commit(), Succeeds());
  wire.Cut();
  EXPECT_THAT(distant.Settle(joined), IsCommitted());
}

TEST_P(ServerTest, TheGuardsTableMakesNoConflictUnderSerializable) {
  const RunOptions once = {.isolation = Isolation::kSerializable, .max_attempts = 1};
  Gate committing;
  const auto place = [&](const std::string& order) {
    const std::unique_ptr<Database> own = database.Connect();
    Intercepted watched(*own, [&] {
      committing.Pass();
      return own->Commit();
    });
    EXPECT_THAT(guard.Run(watched, Place(*own, order), once), IsCommitted());
  };
  const std::jthread first(place, "a");
  EXPECT_TRUE(committing.WaitForArrivals(1));
  const std::jthread second(place, "b");
  EXPECT_TRUE(committing.WaitForArrivals(2));
  committing.Open();
}

// Both lock one row and then the other's. The victim overlooks its error and carries on.
TEST_P(ServerTest, AnOverlookedDeadlockSendsNothingWithoutItsRow) {
  database.Query("CREATE TABLE locks (id INTEGER PRIMARY KEY, n INTEGER)");
  database.Query("INSERT INTO locks VALUES (1, 0), (2, 0)");
  Gate locked;
  std::atomic<int> overlooked = 0;
  const auto place = [&](const std::string& first, const std::string& second) {
    const std::unique_ptr<Database> own = database.Connect();
    const std::string lock = "UPDATE locks SET n = n + 1 WHERE id = ?";
    std::ignore = guard.Run(*own, [&](Transaction& transaction) {
      own->Execute(lock, {first}).IgnoreError();
      locked.Pass();
      if (absl::IsAborted(own->Execute(lock, {second}).status())) ++overlooked;
      Insert(*own, transaction.id()).IgnoreError();
      return transaction.Send(Order(transaction.id()));
    });
  };
  {
    const std::jthread one(place, "1", "2");
    const std::jthread other(place, "2", "1");
    EXPECT_TRUE(locked.WaitForArrivals(2));
    locked.Open();
  }
  EXPECT_GE(overlooked, 1);
  // MySQL shows the loss of the key, which is retried. PostgreSQL shows only a failed transaction.
  const std::size_t committed = GetParam() == Dialect::kMySql ? 2 : 1;
  EXPECT_EQ(Orders().size(), committed);
  EXPECT_THAT(Bodies(), ::testing::UnorderedElementsAreArray(Orders()));
  EXPECT_THAT(database.Query("SELECT n FROM locks"), ::testing::Each(std::to_string(committed)));
}

TEST_P(ServerTest, AReadReplicaAnswersUnknown) {
  const bool is_postgres = GetParam() == Dialect::kPostgres;
  // The standby stops replaying before the order. MariaDB itself is made read-only, as replicas
  // are.
  const std::string url = is_postgres ? database.UrlVia(StartPostgresStandby()) : database.url();
  const std::unique_ptr<Database> replica = OpenDatabase(url).value();
  if (is_postgres) {
    ASSERT_THAT(replica->Execute("SELECT pg_wal_replay_pause()"), Succeeds());
  }
  const std::string id = LeaveUnsettled(guard, "a", /*commit=*/true);
  if (!is_postgres) database.Query("SET GLOBAL read_only = 1");

  Producer other = NewProducer();
  const Guard misplaced = NewGuard(other, {.connect = [&] { return OpenDatabase(url); }});
  EXPECT_THAT(producer.Close(), Succeeds());
  EXPECT_TRUE(WaitForUnknown(id, "read-only"));
  EXPECT_EQ(StateOf(id), v1::TRANSACTION_STATE_PENDING);
  if (!is_postgres) database.Query("SET GLOBAL read_only = 0");
}

ESCROW_TEST_ON(ServerTest, Dialect::kPostgres, Dialect::kMySql);

using PostgresTest = GuardedTest;

TEST_P(PostgresTest, ACommitWithTheTagRollbackIsNotDone) {
  Intercepted watched(*db, [&] {
    db->Execute("SELECT 1 / 0").IgnoreError();
    return db->Commit();
  });
  const Outcome outcome = guard.Run(watched, Place(*db, "a"));
  EXPECT_THAT(outcome, IsNotDone("COMMIT rolled back"));
  EXPECT_TRUE(WaitForState(outcome.id, v1::TRANSACTION_STATE_ROLLED_BACK));
}

// Each of two transactions reads the orders and adds one. The later COMMIT fails, after Prepare.
TEST_P(PostgresTest, ASerializationFailureAtCommitRollsItsHalfBackAndIsRetried) {
  const std::unique_ptr<Database> rival = database.Connect();
  ASSERT_THAT(rival->Begin(Isolation::kSerializable), Succeeds());
  ASSERT_THAT(rival->Execute("SELECT * FROM orders"), Succeeds());
  Intercepted watched(*db, [&] {
    if (rival->InTransaction()) {
      EXPECT_THAT(Insert(*rival, "rival"), Succeeds());
      EXPECT_THAT(rival->Commit(), Succeeds());
    }
    return db->Commit();
  });
  std::vector<std::string> ids;
  const auto work = [&](Transaction& transaction) {
    ids.push_back(transaction.id());
    ESCROW_RETURN_IF_ERROR(db->Execute("SELECT * FROM orders").status());
    return Place(*db, "a")(transaction);
  };
  EXPECT_THAT(guard.Run(watched, work, {.isolation = Isolation::kSerializable}), IsCommitted());
  ASSERT_EQ(ids.size(), 2);
  EXPECT_EQ(StateOf(ids[0]), v1::TRANSACTION_STATE_ROLLED_BACK);
  EXPECT_THAT(Bodies(), ElementsAre("a"));
}

TEST_P(PostgresTest, IdsThatWereNeverSentDoNotMakeASlowTransactionStale) {
  const std::unique_ptr<Database> own = database.Connect();
  const auto slow = [&](Transaction& transaction) {
    // More than the 1,024 gaps that the broker remembers, each between two ids that it has seen.
    for (int i = 0; i < 1100; ++i) {
      std::ignore = guard.Run(*own, [](Transaction&) { return absl::CancelledError(); });
      ESCROW_RETURN_IF_ERROR(producer.SendAsync({.topic = "other"}, nullptr));
    }
    return Place(*db, "a")(transaction);
  };
  EXPECT_THAT(guard.Run(*db, slow, {.max_attempts = 1}), IsCommitted());
}

ESCROW_TEST_ON(PostgresTest, Dialect::kPostgres);

}  // namespace
}  // namespace escrow::testing
