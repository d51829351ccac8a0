// No release, ack or answer rests on a COMMIT that a power cut could undo.
#include "common/status_macros.h"
#include "escrow/inbox.h"
#include "tests/sdk/guard/fixture.h"
#include "tests/sdk/guard/intercepted.h"

namespace escrow::testing {
namespace {

// Pruning is off, since its commits would flush what the code under test had not.
class DurabilityTest : public DatabaseTest {
 protected:
  DurabilityTest() { EXPECT_THAT(inbox.CreateTable(*db), Succeeds()); }

  Outcome Handle(const std::string& id, const Inbox& through) {
    return through.Run(*db, Released(id, {}), [&] { return Insert(*db, id); });
  }

  std::string AttachStatus() {
    Producer other = NewProducer();
    return Guard::Attach(other, {.connect = connect}).status().ToString();
  }

  // With the database's settings as they are.
  void ExpectRefusal(const std::string& cause) {
    EXPECT_THAT(guard.Run(*db, Place(*db, "a")), IsNotDone(cause));
    EXPECT_THAT(Handle("p-1", inbox), IsNotDone(cause));
    EXPECT_THAT(inbox.CreateTable(*db).ToString(), HasSubstr(cause));
    ASSERT_THAT(db->Begin(Isolation::kDefault), Succeeds());
    EXPECT_THAT(guard.Join(*db, Place(*db, "a")).status().ToString(), HasSubstr(cause));
    ASSERT_THAT(db->Rollback(), Succeeds());
    EXPECT_THAT(Orders(), IsEmpty());
    EXPECT_THAT(Bodies(), IsEmpty());
  }

  void ExpectTheCheckCanBeTurnedOff() {
    Producer other = NewProducer();
    Guard trusting = NewGuard(other, {.check_durability = false});
    EXPECT_THAT(trusting.Run(*db, Place(*db, "trusted")), IsCommitted());
    EXPECT_THAT(Handle("p-9", Inbox({.group = "billing", .check_durability = false})),
                IsCommitted());
  }

  const Connector connect = [this] { return OpenDatabase(database.url()); };
  Producer producer = NewProducer();
  Guard guard = NewGuard(producer, {.auto_prune = false});
  const Inbox inbox{{.group = "billing"}};
};

using ServerDurabilityTest = DurabilityTest;

TEST_P(ServerDurabilityTest, CostsATransactionNoStatement) {
  int statements = 0;
  Intercepted counted(*db, nullptr, [&](const std::string& sql) {
    ++statements;
    return sql;
  });
  EXPECT_THAT(guard.Run(counted, Place(*db, "a")), IsCommitted());
  EXPECT_EQ(std::exchange(statements, 0), 2);
  const Delivery fresh = Released("p-1", std::chrono::system_clock::now());
  const Inbox unpruned({.group = "billing", .auto_prune = false});
  EXPECT_THAT(unpruned.Run(counted, fresh, [] { return absl::OkStatus(); }), IsCommitted());
  EXPECT_EQ(statements, 2);
}

ESCROW_TEST_ON(ServerDurabilityTest, Dialect::kPostgres, Dialect::kMySql);

class PostgresDurabilityTest : public DurabilityTest {
 protected:
  absl::Status TurnOffSynchronousCommit() const {
    return db->Execute("SET synchronous_commit = off").status();
  }
  // Called in a transaction, this is a place in the WAL before its commit record.
  std::string WalPosition() const { return ValueOf(*db, "SELECT pg_current_wal_insert_lsn()"); }
  bool IsFlushedPast(const std::string& position) const {
    return database.Query("SELECT pg_current_wal_flush_lsn() > ?", {position}).at(0) == "t";
  }
};

TEST_P(PostgresDurabilityTest, ACommitIsFlushedThoughTheWorkTurnsThatOff) {
  std::string position;
  Intercepted watched(*db, [&] {
    EXPECT_EQ(ValueOf(*db, "SHOW synchronous_commit"), "on");
    position = WalPosition();
    return db->Commit();
  });
  const auto work = [&](Transaction& transaction) {
    ESCROW_RETURN_IF_ERROR(TurnOffSynchronousCommit());
    return Place(*db, "a")(transaction);
  };
  ASSERT_THAT(guard.Run(watched, work), IsCommitted());
  EXPECT_TRUE(IsFlushedPast(position));
  ASSERT_THAT(inbox.Run(watched, Released("p-1", {}), [&] { return TurnOffSynchronousCommit(); }),
              IsCommitted());
  EXPECT_TRUE(IsFlushedPast(position));
  EXPECT_EQ(ValueOf(*db, "SHOW synchronous_commit"), "off");
}

TEST_P(PostgresDurabilityTest, AStrongerSettingIsKept) {
  ASSERT_THAT(db->Execute("SET synchronous_commit = remote_apply"), Succeeds());
  ASSERT_THAT(db->Begin(Isolation::kDefault), Succeeds());
  ASSERT_THAT(guard.Join(*db, Place(*db, "a")), Succeeds());
  EXPECT_EQ(ValueOf(*db, "SHOW synchronous_commit"), "remote_apply");
}

TEST_P(PostgresDurabilityTest, SettleAndACheckFlushACommitThatTheCallerMadeAsynchronous) {
  database.Query("ALTER DATABASE " + database.name() + " SET synchronous_commit = off");
  Producer other = NewProducer({.group = "hasty"});
  Guard hasty = NewGuard(other, {.auto_prune = false});
  for (const bool settles : {true, false}) {
    ASSERT_THAT(db->Begin(Isolation::kDefault), Succeeds());
    const Joined joined = hasty.Join(*db, Place(*db, settles ? "a" : "b")).value();
    ASSERT_THAT(TurnOffSynchronousCommit(), Succeeds());
    const std::string position = WalPosition();
    ASSERT_THAT(db->Commit(), Succeeds());
    if (settles) {
      EXPECT_THAT(hasty.Settle(joined), IsCommitted());
    } else {
      CheckNow(joined.id());
    }
    ASSERT_TRUE(WaitForState(joined.id(), v1::TRANSACTION_STATE_COMMITTED));
    EXPECT_TRUE(IsFlushedPast(position));
  }
}

TEST_P(PostgresDurabilityTest, ARepeatFlushesTheFirstCommit) {
  ASSERT_THAT(TurnOffSynchronousCommit(), Succeeds());
  ASSERT_THAT(db->Begin(Isolation::kDefault), Succeeds());
  ASSERT_THAT(db->Execute("INSERT INTO escrow_inbox VALUES ('billing orders p-1', 0)"), Succeeds());
  const std::string position = WalPosition();
  ASSERT_THAT(db->Commit(), Succeeds());
  EXPECT_TRUE(Handle("p-1", inbox).repeated);
  EXPECT_TRUE(IsFlushedPast(position));
}

TEST_P(PostgresDurabilityTest, AServerWithoutFsyncIsRefused) {
  {
    const ScopedSetting unsynced(database.Connect(),
                                 {"ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()"},
                                 {"ALTER SYSTEM RESET fsync", "SELECT pg_reload_conf()"});
    EXPECT_TRUE(WaitUntil([&] { return ValueOf(*db, "SHOW fsync") == "off"; }));
    ExpectRefusal("fsync = off");
    EXPECT_THAT(AttachStatus(), HasSubstr("fsync = off"));
    ExpectTheCheckCanBeTurnedOff();
  }
  EXPECT_TRUE(WaitUntil([&] { return ValueOf(*db, "SHOW fsync") == "on"; }));
}

TEST_P(PostgresDurabilityTest, AnUnloggedTableIsRefused) {
  database.Query("ALTER TABLE escrow_inbox SET UNLOGGED");
  EXPECT_THAT(inbox.Run(guard, *db, Released("p-1", {}), Place(*db, "a")),
              IsNotDone("escrow_inbox is unlogged"));
  database.Query("ALTER TABLE escrow_guard SET UNLOGGED");
  ExpectRefusal("unlogged");
  EXPECT_THAT(AttachStatus(), HasSubstr("escrow_guard is unlogged"));
  ExpectTheCheckCanBeTurnedOff();
}

ESCROW_TEST_ON(PostgresDurabilityTest, Dialect::kPostgres);

using MySqlDurabilityTest = DurabilityTest;

TEST_P(MySqlDurabilityTest, ALogThatCommitDoesNotSyncIsRefused) {
  const std::string set = "SET GLOBAL innodb_flush_log_at_trx_commit = ";
  const ScopedSetting lazy(database.Connect(), {set + "2"}, {set + "1"});
  ExpectRefusal("innodb_flush_log_at_trx_commit");
  EXPECT_THAT(AttachStatus(), HasSubstr("innodb_flush_log_at_trx_commit"));
  ExpectTheCheckCanBeTurnedOff();
}

TEST_P(MySqlDurabilityTest, ACheckAnswersUnknownUntilItCanSyncTheLog) {
  const std::string id = LeaveUnsettled(guard, "a", /*commit=*/true);
  const std::string written = "SELECT at_ms FROM escrow_guard WHERE id = '" + id + "'";
  const std::string before = ValueOf(*db, written);
  {
    const std::string set = "SET GLOBAL innodb_flush_log_at_trx_commit = ";
    const ScopedSetting lazy(database.Connect(), {set + "0"}, {set + "1"});
    CheckNow(id);
    EXPECT_TRUE(WaitForUnknown(id, "innodb_flush_log_at_trx_commit"));
    EXPECT_THAT(Bodies(), IsEmpty());
  }
  EXPECT_TRUE(WaitForBodies({"a"}));
  EXPECT_NE(ValueOf(*db, written), before);
}

TEST_P(MySqlDurabilityTest, ATableOutsideInnoDbIsRefused) {
  database.Query("ALTER TABLE escrow_guard ENGINE = MyISAM");
  EXPECT_THAT(AttachStatus(), HasSubstr("escrow_guard is not InnoDB"));
  database.Query("ALTER TABLE escrow_inbox ENGINE = MEMORY");
  const Inbox qualified({.group = "billing", .table = database.name() + ".escrow_inbox"});
  EXPECT_THAT(qualified.CreateTable(*db).ToString(), HasSubstr("escrow_inbox is not InnoDB"));
}

ESCROW_TEST_ON(MySqlDurabilityTest, Dialect::kMySql);

using SqliteDurabilityTest = DurabilityTest;

TEST_P(SqliteDurabilityTest, SynchronousIsRaisedForTheTransactionAlone) {
  ASSERT_THAT(db->Execute("ATTACH ? AS \"a\"\"b\"", {database.name() + "-more"}), Succeeds());
  std::vector<std::string> at_commit;
  Intercepted watched(*db, [&] {
    at_commit.push_back(ValueOf(*db, "PRAGMA synchronous") +
                        ValueOf(*db, "PRAGMA \"a\"\"b\".synchronous"));
    return db->Commit();
  });
  for (const auto& [journal, level] :
       {std::pair<std::string, std::string>("DELETE", "2"), {"WAL", "1"}}) {
    ASSERT_THAT(db->Execute("PRAGMA journal_mode = " + journal), Succeeds());
    ASSERT_THAT(db->Execute("PRAGMA synchronous = " + level), Succeeds());
    EXPECT_THAT(guard.Run(watched, Place(*db, journal)), IsCommitted());
    EXPECT_THAT(inbox.Run(watched, Released(journal, {}), [] { return absl::OkStatus(); }),
                IsCommitted());
    EXPECT_THAT(guard.Run(watched, Place(*db, journal)), IsNotDone("UNIQUE"));
    EXPECT_EQ(ValueOf(*db, "PRAGMA synchronous"), level);
  }
  EXPECT_THAT(at_commit, ElementsAre("33", "33", "33", "33"));
}

// The setting cannot change within the caller's transaction.
TEST_P(SqliteDurabilityTest, SettleSyncsAJoinedCommitWithAWriteOfItsOwn) {
  ASSERT_THAT(db->Execute("PRAGMA journal_mode = WAL"), Succeeds());
  const std::unique_ptr<Database> own = database.Connect();
  for (Database* connection : {db.get(), own.get()}) {
    ASSERT_THAT(connection->Execute("PRAGMA synchronous = NORMAL"), Succeeds());
  }
  std::vector<std::string> at_commit;
  const auto commit = [&] {
    at_commit.push_back(ValueOf(*own, "PRAGMA synchronous"));
    return own->Commit();
  };
  Producer other = NewProducer();
  // The outbox's thread must take turns with this one at `own`.
  Guard watched =
      NewGuard(other, {.connect = [&] { return std::make_unique<Intercepted>(*own, commit); },
                       .max_connections = 1,
                       .auto_prune = false});
  ASSERT_THAT(db->Begin(Isolation::kDefault), Succeeds());
  const Joined joined = watched.Join(*db, Place(*db, "a")).value();
  ASSERT_THAT(db->Commit(), Succeeds());
  const std::string version = ValueOf(*db, "PRAGMA data_version");
  EXPECT_THAT(watched.Settle(joined), IsCommitted());
  EXPECT_THAT(at_commit, ElementsAre("3"));
  EXPECT_NE(ValueOf(*db, "PRAGMA data_version"), version);
}

TEST_P(SqliteDurabilityTest, SettingsThatCanRuinTheFileAreRefused) {
  for (const std::string mode : {"OFF", "MEMORY"}) {
    ASSERT_THAT(db->Execute("PRAGMA journal_mode = " + mode), Succeeds());
    EXPECT_THAT(guard.Run(*db, Place(*db, "a")), IsNotDone("journal_mode"));
  }
  ASSERT_THAT(db->Execute("PRAGMA journal_mode = DELETE"), Succeeds());
  ASSERT_THAT(db->Execute("PRAGMA synchronous = OFF"), Succeeds());
  ExpectRefusal("synchronous = OFF");
  ExpectTheCheckCanBeTurnedOff();
}

TEST_P(SqliteDurabilityTest, ADatabaseInMemoryIsNotRefused) {
  const auto memory = OpenDatabase("sqlite::memory:").value();
  ASSERT_THAT(inbox.CreateTable(*memory), Succeeds());
  EXPECT_THAT(inbox.Run(*memory, Released("p-1", {}), [] { return absl::OkStatus(); }),
              IsCommitted());
}

ESCROW_TEST_ON(SqliteDurabilityTest, Dialect::kSqlite);

}  // namespace
}  // namespace escrow::testing
