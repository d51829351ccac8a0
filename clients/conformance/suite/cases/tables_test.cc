// The guard's tables: how they are made and pruned, and that commits to them are durable.
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"
#include "clients/conformance/suite/fixture.h"

namespace escrow::conformance {
namespace {

class TablesTest : public OnDatabase {
 protected:
  // Its columns and indexes, without the table's name.
  Texts Definition(const std::string& table) {
    Texts lines;
    if (dialect == Dialect::kPostgres) {
      lines = Query(
          "SELECT concat_ws(' ', ordinal_position, column_name, data_type, collation_name, "
          "is_nullable, is_identity) FROM information_schema.columns WHERE table_name = ? "
          "UNION ALL SELECT indexdef FROM pg_indexes WHERE tablename = ?",
          {table, table});
    } else if (dialect == Dialect::kMySql) {
      lines = {db->Execute("SHOW CREATE TABLE " + table).value().rows.at(0).at(1).value()};
    } else {
      lines = Query(
          "SELECT printf('%d %s %s %d %d', cid, name, type, \"notnull\", pk) "
          "FROM pragma_table_info(?) UNION ALL "
          "SELECT printf('%s %d %s', list.origin, info.seqno, info.name) "
          "FROM pragma_index_list(?) list, pragma_index_info(list.name) info",
          {table, table});
    }
    for (std::string& line : lines) line = absl::StrReplaceAll(line, {{table, "TABLE"}});
    return lines;
  }

  // The ids sort before those of any real producer.
  static std::string PlantedId(int number) { return absl::StrCat("0000000000000001-", number); }

  void PlantIds(int first, int count, std::int64_t at_ms) {
    std::string sql = "INSERT INTO escrow_guard VALUES ";
    for (int i = 0; i < count; ++i) {
      absl::StrAppend(&sql, i == 0 ? "" : ", ", "('", PlantedId(first + i), "', ", at_ms, ")");
    }
    Query(sql);
  }

  std::int64_t PrunedMs() { return Number("SELECT at_ms FROM escrow_guard WHERE id = '#pruned'"); }

  const std::int64_t old_ms = NowMs() - (2 * kDefaultHorizonMs);
};

TEST_P(TablesTest, AreMadeOnlyOnRequestAndAsThePeerMakesThem) {
  EXPECT_THAT(NewInstance().BeginOpen(GuardWith({{"create_table", false}})).Wait(),
              IsNotDoneFor("escrow_guard"));
  Open(GuardWith({{"table", "own_ids"}}));
  Open(GuardWith({{"table", "peers_ids"}}), Peer());
  for (const std::string suffix : {"", "_outbox"}) {
    const Texts expected = Definition("peers_ids" + suffix);
    ASSERT_THAT(expected, Not(IsEmpty()));
    EXPECT_THAT(Definition("own_ids" + suffix), UnorderedElementsAreArray(expected));
  }
  EXPECT_THAT(
      Query("SELECT id FROM own_ids WHERE at_ms = 0 ORDER BY id"),
      ElementsAre(::testing::MatchesRegex("#database [0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}"),
                  "#pruned"));
}

TEST_P(TablesTest, InstancesThatStartTogetherAgreeOnTheDatabasesId) {
  const std::vector<Instance*> shops = {&NewInstance(), &NewInstance(), &NewInstance(Peer())};
  std::vector<Call> opening;
  opening.reserve(shops.size());
  for (Instance* shop : shops) opening.push_back(shop->BeginOpen());
  for (const Call& call : opening) call.Wait().OrThrow();
  for (Instance* shop : shops) shop->Commit(Place("a"));
  EXPECT_THAT(Delivered(), ElementsAre("a", "a", "a"));
  EXPECT_EQ(Number("SELECT COUNT(*) FROM escrow_guard WHERE id LIKE '#database %'"), 1);
}

TEST_P(TablesTest, PruningKeepsWhatIsYoungUndecidedOrNotTheGuards) {
  Instance& shop = Open();
  const std::string undecided = LeaveHalf("a", /*committed=*/true);
  const std::string of_an_inbox = "billing orders 1";
  Query("INSERT INTO escrow_guard VALUES (?, 0)", {of_an_inbox});
  Query("UPDATE escrow_guard SET at_ms = ? WHERE id NOT LIKE '#%'", {absl::StrCat(old_ms)});
  PlantIds(1000, 600, old_ms);
  PlantIds(2000, 1, NowMs() - kDefaultHorizonMs + kHourMs);

  shop.Do("prune").Wait().OrThrow();
  EXPECT_THAT(Query("SELECT id FROM escrow_guard WHERE id NOT LIKE '#%'"),
              UnorderedElementsAre(undecided, of_an_inbox, PlantedId(2000)));
  EXPECT_GE(PrunedMs(), old_ms + (kDefaultHorizonMs / 10));
  EXPECT_LE(PrunedMs(), NowMs() - kDefaultHorizonMs + (kDefaultHorizonMs / 10));
  EXPECT_THAT(DeliveredAfterChecks(), ElementsAre("a"));
}

TEST_P(TablesTest, TheFirstCommitPrunesOnePageFromTheCursor) {
  Instance& shop = Open();
  PlantIds(1000, 1, old_ms);
  PlantIds(2000, 10, old_ms);
  PlantIds(3000, 300, NowMs());
  Query("INSERT INTO escrow_guard VALUES (?, 0)", {"#cursor " + PlantedId(1000)});

  const std::string old_ids = "SELECT id FROM escrow_guard WHERE id NOT LIKE '#%' AND at_ms = ?";
  // A commit that the broker is slow to confirm need not prune.
  ASSERT_TRUE(AtSomePace([&](std::int64_t timeout_ms) {
    shop.Commit(Place("a"));
    return testing::WaitUntil([&] { return Query(old_ids, {absl::StrCat(old_ms)}).size() <= 1; },
                              std::chrono::milliseconds(4 * timeout_ms));
  }));
  EXPECT_THAT(Query(old_ids, {absl::StrCat(old_ms)}), ElementsAre(PlantedId(1000)));
  EXPECT_THAT(Query("SELECT id FROM escrow_guard WHERE id LIKE '#cursor%'"),
              ElementsAre("#cursor " + PlantedId(3245)));
  EXPECT_EQ(PrunedMs(), old_ms + (kDefaultHorizonMs / 10));
}

using DurabilityTest = OnDatabase;

TEST_P(DurabilityTest, RefusesACommitThatAPowerCutCouldUndo) {
  Instance& shop = Open();
  Publish({Order("in")});
  const Hold delivery = Subscribe().NextHold();
  const bool is_mysql = dialect == Dialect::kMySql;
  const std::string cause = is_mysql ? "innodb_flush_log_at_trx_commit" : "unlogged";
  const absl::Cleanup restore = [&] {
    if (is_mysql) Query("SET GLOBAL " + cause + " = 1");
  };
  if (is_mysql) {
    Query("SET GLOBAL " + cause + " = 2");
  } else {
    Query("ALTER TABLE escrow_guard SET UNLOGGED");
    Query("ALTER TABLE escrow_inbox SET UNLOGGED");
  }
  EXPECT_THAT(shop.Transact(Place("a")), IsNotDoneFor(cause));
  EXPECT_THAT(Handle(delivery, {Record("b")}).Wait(), IsNotDoneFor(cause));
  EXPECT_THAT(NewInstance().BeginOpen().Wait(), IsNotDoneFor(cause));
  EXPECT_THAT(Orders(), IsEmpty());
  EXPECT_THAT(Delivered(), ElementsAre("in"));
}

using PostgresTest = Conformance;

TEST_F(PostgresTest, RaisesSynchronousCommitThatTheWorkTurnedOff) {
  Query(
      "CREATE FUNCTION note_setting() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN "
      "UPDATE orders SET label = current_setting(''synchronous_commit'') WHERE label = NEW.label; "
      "RETURN NULL; END'");
  Query(
      "CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON orders INITIALLY DEFERRED "
      "FOR EACH ROW EXECUTE FUNCTION note_setting()");
  const Json turn_off = SqlStep("SET LOCAL synchronous_commit = off");
  Open().Commit(Place("a") + turn_off);
  Handle(Subscribe().NextHold(), {Record("b"), turn_off}).Wait().OrThrow();
  EXPECT_THAT(Orders(), ElementsAre("on", "on"));
}

using MySqlTest = OnDatabase;

TEST_P(MySqlTest, AReadOnlyServerAnswersNoCheck) {
  Open();
  {
    const absl::Cleanup restore = [&] { Query("SET GLOBAL read_only = 0"); };
    Query("SET GLOBAL read_only = 1");
    EXPECT_EQ(Check(LeaveHalf("a", /*committed=*/false)), v1::TRANSACTION_STATE_PENDING);
  }
  EXPECT_THAT(Delivered(), IsEmpty());
}

ESCROW_CONFORM_ON_EACH_DATABASE(TablesTest);
ESCROW_CONFORM_ON_EACH_SERVER(DurabilityTest);
ESCROW_CONFORM_ON(MySqlTest, Dialect::kMySql);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(MySqlTest);

}  // namespace
}  // namespace escrow::conformance
