// Guard::Run and Guard::Join, as their caller sees them.
#include <stdexcept>
#include <thread>

#include "common/status_macros.h"
#include "escrow/mysql.h"
#include "escrow/postgres.h"
#include "escrow/sqlite.h"
#include "tests/sdk/guard/fixture.h"
#include "tests/sdk/guard/intercepted.h"

namespace escrow::testing {
namespace {

using RunTest = GuardedTest;

TEST_P(RunTest, CommitsTheSqlAndEveryMessage) {
  const Outcome outcome = guard.Run(*db, [&](Transaction& transaction) {
    ESCROW_RETURN_IF_ERROR(Place(*db, "a")(transaction));
    return Place(*db, "b")(transaction);
  });
  ASSERT_THAT(outcome, IsCommitted());
  EXPECT_THAT(outcome.release, Succeeds());
  EXPECT_EQ(outcome.placements.size(), 2);
  EXPECT_THAT(Orders(), ElementsAre("a", "b"));
  EXPECT_THAT(Bodies(), ElementsAre("a", "b"));
  EXPECT_THAT(GuardedIds(), ElementsAre(outcome.id));
  EXPECT_FALSE(db->InTransaction());
}

TEST_P(RunTest, AnErrorAnExceptionOrABadSendLeavesNothing) {
  const auto after_placing = [&](const Guard::Work& more) {
    return guard.Run(*db, [&](Transaction& transaction) {
      EXPECT_THAT(Place(*db, "a")(transaction), Succeeds());
      return more(transaction);
    });
  };
  EXPECT_THAT(after_placing([](auto&) { return absl::InternalError("no stock"); }),
              IsNotDone("no stock"));
  EXPECT_THAT(after_placing([](auto&) -> absl::Status { throw std::runtime_error("boom"); }),
              IsNotDone("boom"));
  EXPECT_THAT(after_placing([](Transaction& transaction) {
                for (int i = 0; i < 1024; ++i) transaction.Send(Order("")).IgnoreError();
                return absl::OkStatus();
              }),
              IsNotDone("1024"));
  EXPECT_THAT(after_placing([](Transaction& transaction) {
                return transaction.Send({.topic = "the broker refuses this"});
              }),
              IsNotDone("topic"));
  EXPECT_THAT(Orders(), IsEmpty());
  EXPECT_THAT(Bodies(), IsEmpty());
  EXPECT_THAT(GuardedIds(), IsEmpty());
}

TEST_P(RunTest, EveryRetryTakesANewIdAndRetriesAreBounded) {
  std::vector<std::string> ids;
  const auto fail_twice = [&](Transaction& transaction) {
    ids.push_back(transaction.id());
    ESCROW_RETURN_IF_ERROR(Place(*db, "a")(transaction));
    return ids.size() % 3 == 0 ? absl::OkStatus() : absl::AbortedError("try again");
  };
  const Outcome outcome = guard.Run(*db, fail_twice);
  ASSERT_THAT(outcome, IsCommitted());
  EXPECT_THAT(ids, ElementsAre(Not(ids.at(1)), Not(outcome.id), outcome.id));
  EXPECT_THAT(Bodies(), ElementsAre("a"));

  database.Query("DELETE FROM orders");
  EXPECT_THAT(guard.Run(*db, fail_twice, {.max_attempts = 2}), IsNotDone("try again"));
  EXPECT_EQ(ids.size(), 5);
}

// Each transaction counts up one row and sends the count.
TEST_P(RunTest, MessagesKeepTheDatabasesOrderAtEveryIsolationLevel) {
  database.Query("CREATE TABLE counter (n INTEGER)");
  database.Query("INSERT INTO counter VALUES (0)");
  const auto count_up = [&](Isolation isolation) {
    const std::unique_ptr<Database> own = database.Connect();
    const auto work = [&](Transaction& transaction) -> absl::Status {
      ESCROW_RETURN_IF_ERROR(own->Execute("UPDATE counter SET n = n + 1").status());
      ESCROW_ASSIGN_OR_RETURN(const SqlResult count, own->Execute("SELECT n FROM counter"));
      return transaction.Send({.topic = "orders", .body = *count.rows[0][0], .ordering_key = "n"});
    };
    for (int i = 0; i < 4; ++i) {
      EXPECT_THAT(guard.Run(*own, work, {.isolation = isolation, .max_attempts = 1000}),
                  IsCommitted());
    }
  };
  std::vector<std::string> expected;
  for (const Isolation isolation :
       {Isolation::kDefault, Isolation::kReadUncommitted, Isolation::kReadCommitted,
        Isolation::kRepeatableRead, Isolation::kSerializable}) {
    const std::jthread rival(count_up, isolation);
    count_up(isolation);
    for (int i = 0; i < 8; ++i) expected.push_back(std::to_string(expected.size() + 1));
  }
  EXPECT_EQ(Bodies(), expected);
}

TEST_P(RunTest, WithoutAnOutboxIsNotDoneIfTheBrokerIsAwayBeforeCommit) {
  Producer hasty = NewProducer({.brokers = {proxy.address()},
                                .connection = {.request_timeout = std::chrono::milliseconds(100)}});
  NewGuard(hasty, {.table = "plain"});
  database.Query("DROP TABLE plain_outbox");
  Collected<std::string> warnings;
  Guard cut_off = Guard::Attach(hasty, {.connect = [&] { return OpenDatabase(database.url()); },
                                        .table = "plain",
                                        .on_warning = warnings.Sink()})
                      .value();
  proxy.HoldReplies();
  const Outcome outcome = cut_off.Run(*db, Place(*db, "a"));
  EXPECT_THAT(outcome, IsNotDone("safe to try again"));
  EXPECT_FALSE(IsOutcomeUnknown(outcome.status));
  proxy.Cut();
  proxy.Heal();
  EXPECT_TRUE(WaitUntil([&] { return Undecided() == 0; }));
  EXPECT_THAT(Orders(), IsEmpty());
  EXPECT_THAT(Bodies(), IsEmpty());
  EXPECT_THAT(warnings.values(), ElementsAre(HasSubstr("has no outbox")));
}

TEST_P(RunTest, IsCommittedIfTheBrokerIsAwayAfterCommit) {
  Producer other = NewProducer();
  Guard hasty = NewGuard(other, {.release_wait = std::chrono::milliseconds(10)});
  Intercepted watched(*db, [&] {
    broker.Kill();
    return db->Commit();
  });
  const Outcome outcome = hasty.Run(watched, Place(*db, "a"));
  EXPECT_THAT(outcome, IsCommitted());
  EXPECT_THAT(outcome.release, Not(Succeeds()));
  broker.Start();
  EXPECT_TRUE(WaitForBodies({"a"}));
}

TEST_P(RunTest, TellsOfAnOperatorsRollback) {
  std::string id;
  Intercepted watched(*db, [&] {
    EXPECT_THAT(producer.Rollback(id), Succeeds());
    return db->Commit();
  });
  const Outcome outcome = guard.Run(watched, [&](Transaction& transaction) {
    id = transaction.id();
    return Place(*db, "a")(transaction);
  });
  EXPECT_THAT(outcome, IsCommitted());
  EXPECT_THAT(outcome.release, FailsAs(ErrorKind::kConflict, ""));
}

TEST_P(RunTest, RefusesAConnectionToAnotherDatabase) {
  const TestDatabase other(GetParam());
  const std::unique_ptr<Database> stray = other.Connect();
  const auto send = [](Transaction& transaction) { return transaction.Send(Order("a")); };
  EXPECT_THAT(guard.Run(*stray, send), IsNotDone("no table escrow_guard"));

  Guard second = NewGuard(producer, {.connect = [&] { return OpenDatabase(other.url()); }});
  EXPECT_THAT(guard.Run(*stray, send), IsNotDone("another database"));
  ASSERT_THAT(stray->Begin(Isolation::kDefault), Succeeds());
  EXPECT_THAT(guard.Join(*stray, send), FailsAs(ErrorKind::kInvalidArgument, "another database"));
  ASSERT_THAT(stray->Commit(), Succeeds());
  EXPECT_EQ(other.Query("SELECT id FROM escrow_guard WHERE id LIKE '#database%'").size(), 1);
  EXPECT_THAT(Bodies(), IsEmpty());
  EXPECT_THAT(second.Run(*stray, send), IsCommitted());
}

TEST_P(RunTest, WorkThatCommitsByItselfIsReported) {
  const Outcome outcome = guard.Run(*db, [&](Transaction& transaction) {
    ESCROW_RETURN_IF_ERROR(Place(*db, "a")(transaction));
    return db->Execute("COMMIT").status();
  });
  EXPECT_THAT(outcome, IsUnknown("must not commit"));
  EXPECT_THAT(Bodies(), IsEmpty());
}

TEST_P(RunTest, WorkThatCommitsByItselfAndThenFailsSendsNothing) {
  const Outcome outcome = guard.Run(*db, [&](Transaction& transaction) {
    ESCROW_RETURN_IF_ERROR(Place(*db, "a")(transaction));
    ESCROW_RETURN_IF_ERROR(db->Execute("COMMIT").status());
    return absl::InternalError("too late");
  });
  EXPECT_THAT(outcome, IsUnknown("must not commit"));
  EXPECT_FALSE(db->InTransaction());
  EXPECT_THAT(Bodies(), IsEmpty());
}

TEST_P(RunTest, JoinFollowsTheCallersCommitOrRollback) {
  EXPECT_THAT(guard.Join(*db, Place(*db, "a")), FailsAs(ErrorKind::kInvalidArgument, "Run"));

  ASSERT_THAT(db->Begin(Isolation::kRepeatableRead), Succeeds());
  EXPECT_THAT(guard.Run(*db, Place(*db, "a")), IsNotDone("Join"));
  ASSERT_THAT(Insert(*db, "before"), Succeeds());
  const Joined kept = guard.Join(*db, Place(*db, "kept")).value();
  ASSERT_THAT(db->Execute("SAVEPOINT here"), Succeeds());
  const Joined undone = guard.Join(*db, Place(*db, "undone")).value();
  ASSERT_THAT(db->Execute("ROLLBACK TO SAVEPOINT here"), Succeeds());
  EXPECT_THAT(guard.Settle(kept), IsUnknown("may still be open"));
  ASSERT_THAT(db->Commit(), Succeeds());

  EXPECT_THAT(guard.Settle(kept), IsCommitted());
  EXPECT_THAT(guard.Settle(undone), IsNotDone("rolled back"));
  EXPECT_TRUE(WaitForState(undone.id(), v1::TRANSACTION_STATE_ROLLED_BACK));
  EXPECT_THAT(Orders(), ElementsAre("before", "kept"));
  EXPECT_THAT(Bodies(), ElementsAre("kept"));
}

TEST_P(RunTest, TakesTheLibrariesOwnConnections) {
  Producer other = NewProducer();
  const auto place_with = [&](auto open, auto close, auto insert) {
    Guard native = Guard::Attach(other, {.connect = open, .prepare_timeout = kPatience}).value();
    auto* connection = open();
    const auto work = [&](Transaction& transaction) {
      ESCROW_RETURN_IF_ERROR(insert(connection, "INSERT INTO orders VALUES ('a')"));
      return transaction.Send(Order("a"));
    };
    EXPECT_THAT(native.Run(connection, work), IsCommitted());
    EXPECT_EQ(native.Run(connection, work).status.code(), absl::StatusCode::kAlreadyExists);
    close(connection);
  };
  if (GetParam() == Dialect::kPostgres) {
    place_with([&] { return PQconnectdb(database.url().c_str()); }, PQfinish,
               [](PGconn* connection, const char* sql) {
                 const std::shared_ptr<PGresult> result(PQexec(connection, sql), PQclear);
                 return PostgresStatus(result.get());
               });
  } else if (GetParam() == Dialect::kMySql) {
    const auto open = [&] {
      MYSQL* connection = mysql_init(nullptr);
      const int port = std::stoi(database.address().substr(database.address().find(':') + 1));
      mysql_real_connect(connection, "127.0.0.1", "root", "", database.name().c_str(), port,
                         nullptr, 0);
      mysql_autocommit(connection, 0);
      return connection;
    };
    place_with(open, mysql_close, [](MYSQL* connection, const char* sql) {
      mysql_query(connection, sql);
      return MySqlStatus(connection);
    });
  } else {
    const auto open = [&] {
      sqlite3* connection = nullptr;
      sqlite3_open(database.name().c_str(), &connection);
      return connection;
    };
    place_with(open, sqlite3_close, [](sqlite3* connection, const char* sql) {
      sqlite3_exec(connection, sql, nullptr, nullptr, nullptr);
      return SqliteStatus(connection);
    });
  }
  EXPECT_TRUE(WaitForBodies({"a"}));
}

ESCROW_TEST_ON_EACH_DATABASE(RunTest);

}  // namespace
}  // namespace escrow::testing
