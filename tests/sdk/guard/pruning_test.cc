// Pruning the guard's table.
#include "absl/strings/str_cat.h"
#include "sdk-common/src/sql/key_table.h"
#include "tests/sdk/guard/fixture.h"
#include "tests/sdk/guard/intercepted.h"

namespace escrow::testing {
namespace {

class PruningTest : public DatabaseTest {
 protected:
  static constexpr const char* kTable = "escrow_guard";
  // Of a producer that the broker has forgotten. They sort before all others.
  static constexpr const char* kFirstIds = "0000000000000001-";
  static constexpr const char* kSecondIds = "0000000000000002-";

  void AgeIds() const {
    database.Query("UPDATE escrow_guard SET at_ms = 0 WHERE id NOT LIKE '#%'");
  }
  std::vector<std::string> Cursor() const {
    return database.Query("SELECT id FROM escrow_guard WHERE id LIKE '#cursor %'");
  }
  void CommitNothing(Guard& through) const {
    EXPECT_THAT(through.Run(*db, [](Transaction&) { return absl::OkStatus(); }), IsCommitted());
  }

  Producer producer = NewProducer();
  Guard manual = NewGuard(producer, {.auto_prune = false});
};

TEST_P(PruningTest, PrunesOnlyWhatIsOldAndDecided) {
  const std::string pending = LeaveUnsettled(manual, "pending", /*commit=*/true);
  ASSERT_THAT(manual.Run(*db, Place(*db, "old")), IsCommitted());
  AddKeys(kTable, kFirstIds, 300, 0);
  AgeIds();
  const Outcome recent = manual.Run(*db, Place(*db, "recent"));

  EXPECT_EQ(manual.Prune().value(), 301);
  EXPECT_THAT(GuardedIds(), ElementsAre(pending, recent.id));
  CheckNow(pending);
  EXPECT_TRUE(WaitForState(pending, v1::TRANSACTION_STATE_COMMITTED));
}

TEST_P(PruningTest, PrunesNothingWithoutTheBroker) {
  ASSERT_THAT(manual.Run(*db, Place(*db, "old")), IsCommitted());
  AgeIds();
  ASSERT_THAT(producer.Close(), Succeeds());
  EXPECT_THAT(manual.Prune(), FailsAs(ErrorKind::kClosed, ""));
  EXPECT_EQ(GuardedIds().size(), 1);
}

TEST_P(PruningTest, AStepReadsOnePageAndTheNextInstanceGoesOnFromThere) {
  AddKeys(kTable, kFirstIds, 256, sdk::UnixMillis(std::chrono::system_clock::now()));
  AddKeys(kTable, kSecondIds, 100, 0);
  for (const auto& [cursor, left] :
       {std::pair("#cursor 0000000000000001-1255", 100), {"#cursor $", 0}}) {
    Producer owner = NewProducer();
    {
      Guard instance = NewGuard(owner);
      CommitNothing(instance);
      const std::vector<std::string> expected = {cursor};
      ASSERT_TRUE(WaitUntil([&] { return Cursor() == expected; }));
      if (left == 0) {
        ASSERT_TRUE(WaitUntil([&] { return CountKeys(kTable, kSecondIds) == 0; }));
      }
    }
    EXPECT_EQ(CountKeys(kTable, kSecondIds), left);
    EXPECT_EQ(CountKeys(kTable, kFirstIds), 256);
  }
}

TEST_P(PruningTest, AGuardThatDoesNotWaitForItsReleasesPrunesToo) {
  AddKeys(kTable, kFirstIds, 256, sdk::UnixMillis(std::chrono::system_clock::now()));
  Producer owner = NewProducer({.brokers = {proxy.address()}});
  Guard hasty = NewGuard(owner, {.release_wait = std::chrono::milliseconds(0)});
  Intercepted watched(*db, [&] {
    proxy.HoldReplies();
    return db->Commit();
  });
  const Outcome outcome = hasty.Run(watched, Place(*db, "a"));
  EXPECT_THAT(outcome, IsCommitted());
  EXPECT_THAT(outcome.release, Not(Succeeds()));
  EXPECT_TRUE(WaitForBodies({"a"}));
  proxy.Heal();
  EXPECT_TRUE(WaitUntil([&] { return !Cursor().empty(); }));
}

// The table and its rows are written out as release 0.1 made them.
TEST_P(PruningTest, ATableOfTheFirstReleaseIsUsedAndPrunedAsItIs) {
  const std::map<Dialect, std::string> definitions = {
      {Dialect::kPostgres, R"((id TEXT COLLATE "C" PRIMARY KEY, at_ms BIGINT NOT NULL))"},
      {Dialect::kMySql, "(id VARBINARY(400) PRIMARY KEY, at_ms BIGINT NOT NULL) ENGINE = InnoDB"},
      {Dialect::kSqlite, "(id TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) WITHOUT ROWID"}};
  const std::string note = "#database 5f0c2f6e-8d1b-4c55-9a57-3e1f0b7a9c21";
  database.Query("CREATE TABLE inherited " + definitions.at(GetParam()));
  database.Query("INSERT INTO inherited VALUES ('#pruned', 0), (?, 0)", {note});
  AddKeys("inherited", kFirstIds, 400, 1'700'000'000'000);
  Guard guard = Guard::Attach(producer, {.connect = [&] { return OpenDatabase(database.url()); },
                                         .table = "inherited"})
                    .value();
  const std::string pending = LeaveUnsettled(guard, "a", /*commit=*/true);
  database.Query("UPDATE inherited SET at_ms = 0 WHERE id = ?", {pending});

  ASSERT_TRUE(WaitUntil([&] {
    CommitNothing(guard);
    return CountKeys("inherited", kFirstIds) == 0;
  }));
  EXPECT_THAT(database.Query("SELECT id FROM inherited WHERE id LIKE '#database%'"),
              ElementsAre(note));
  // The newest pruned id's time, and a tenth of the horizon.
  EXPECT_THAT(database.Query("SELECT at_ms FROM inherited WHERE id = '#pruned'"),
              ElementsAre("1700259200000"));
  CheckNow(pending);
  EXPECT_TRUE(WaitForBodies({"a"}));
}

ESCROW_TEST_ON_EACH_DATABASE(PruningTest);

using ServerPruningTest = PruningTest;

TEST_P(ServerPruningTest, OneCommitSetsOffThePruningOfABacklog) {
  AddKeys(kTable, kFirstIds, 1000, 0);
  Producer other = NewProducer();
  Guard guard = NewGuard(other);
  CommitNothing(guard);
  EXPECT_TRUE(WaitUntil([&] { return CountKeys(kTable, kFirstIds) == 0; }));
}

TEST_P(ServerPruningTest, OpenTransactionsAndLockedRowsArePassedOver) {
  AddKeys(kTable, kFirstIds, 20, 0);
  ASSERT_THAT(db->Begin(Isolation::kReadCommitted), Succeeds());
  ASSERT_THAT(manual.Join(*db, Place(*db, "a")), Succeeds());
  ASSERT_THAT(db->Execute("INSERT INTO escrow_guard VALUES ('0000000000000001-10105', 0)"),
              Succeeds());
  ASSERT_THAT(db->Execute("DELETE FROM escrow_guard WHERE id = '0000000000000001-1005'"),
              Succeeds());
  EXPECT_EQ(manual.Prune().value(), 19);
}

ESCROW_TEST_ON(ServerPruningTest, Dialect::kPostgres, Dialect::kMySql);

using SharedTableTest = PruningTest;

TEST_P(SharedTableTest, GroupsWithAccessKeysEachPruneTheirOwnIds) {
  const TempDir dir;
  const std::string secret = "a-secret-of-sixteen-bytes";
  std::string keys;
  for (const std::string group : {"shop", "kiosk"}) {
    absl::StrAppend(&keys, "[keys.", group, "]\nsecret = '", secret, "'\nproducer_group = '", group,
                    "'\nproduce = ['orders']\n");
  }
  WriteFile(dir.path() / "access.toml", keys);
  ASSERT_THAT(producer.Close(), Succeeds());
  broker.Kill();
  broker.Start({"--check-after", "1h", "--access-file", dir.path() / "access.toml"});
  const auto connect = [&](const std::string& group) {
    return NewProducer({.group = group, .connection = {.access_key = group, .secret = secret}});
  };
  Producer shop = connect("shop");
  Producer kiosk = connect("kiosk");
  Guard shops = NewGuard(shop, {.auto_prune = false});
  Guard kiosks = NewGuard(kiosk, {.auto_prune = false});
  ASSERT_THAT(shops.Run(*db, Place(*db, "a")), IsCommitted());
  const std::string decided = kiosks.Run(*db, Place(*db, "b")).id;
  const std::string pending = LeaveUnsettled(kiosks, "c", /*commit=*/true);
  AddKeys(kTable, kFirstIds, 1, 0);
  AgeIds();

  EXPECT_EQ(shops.Prune().value(), 2);
  EXPECT_THAT(GuardedIds(), ElementsAre(decided, pending));
  EXPECT_EQ(kiosks.Prune().value(), 1);
  EXPECT_THAT(GuardedIds(), ElementsAre(pending));
}

TEST_P(SharedTableTest, AnInboxsKeysAreLeftToTheInbox) {
  AddKeys(kTable, "billing orders p-", 1, 0);
  EXPECT_EQ(manual.Prune().value(), 0);
}

ESCROW_TEST_ON(SharedTableTest, Dialect::kSqlite);

}  // namespace
}  // namespace escrow::testing
