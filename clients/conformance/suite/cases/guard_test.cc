// A guarded transaction: its SQL and its messages take effect together, whatever is lost.
#include "absl/strings/str_split.h"
#include "clients/conformance/suite/fixture.h"

namespace escrow::conformance {
namespace {

using GuardTest = Conformance;
using GuardOnServerTest = OnDatabase;
using GuardOnEachTest = OnDatabase;

TEST_P(GuardOnEachTest, CommitsSqlAndMessagesWithoutTheOutbox) {
  Steps steps = {Record("a")};
  for (const Json& message : OddMessages()) steps.push_back(SendStep(message));
  const std::int64_t before_ms = NowMs();
  const std::string id = Open().Commit(steps);

  Delivered();
  EXPECT_EQ(Messages(), OddMessages());
  EXPECT_THAT(Orders(), ElementsAre("a"));
  for (const v1::StoredMessage& each : inspector->Read(topic)) {
    EXPECT_EQ(each.transaction_id(), id);
    EXPECT_EQ(each.guard(), DatabaseId());
  }
  const std::int64_t at_ms = Number("SELECT at_ms FROM escrow_guard WHERE id = ?", {id});
  EXPECT_GE(at_ms, before_ms);
  EXPECT_LE(at_ms, NowMs());
  EXPECT_FALSE(OutboxWasUsed());
}

TEST_P(GuardOnEachTest, WorkThatFailsLeavesNothing) {
  Instance& shop = Open();
  const std::string bad_sql = "INSERT INTO nowhere VALUES (1)";
  EXPECT_THAT(shop.Transact(Place("failed") + FailStep()), IsNotDoneFor("out of stock"));
  EXPECT_THAT(shop.Transact(Place("bad sql") + SqlStep(bad_sql)), IsNotDoneFor("nowhere"));
  EXPECT_THAT(shop.Transact(Place("bad message") + SendStep(With(Order("x"), {{"topic", "a b"}}))),
              IsNotDoneFor("topic"));
  EXPECT_THAT(shop.Transact(Place("rolled back") + SqlStep("ROLLBACK")), Not(IsOk()));

  // An error that the work swallows ends the transaction only in PostgreSQL.
  const Reply swallowed = shop.Transact(Place("a") + TrySqlStep(bad_sql));
  const bool survives = dialect != Dialect::kPostgres;
  EXPECT_EQ(swallowed.outcome(), survives ? "ok" : "not_done") << swallowed;
  shop.Commit(Place("b"));
  const Texts expected = survives ? Texts{"a", "b"} : Texts{"b"};
  EXPECT_EQ(Delivered(), expected);
  EXPECT_EQ(Orders(), expected);
}

TEST_P(GuardOnEachTest, RefusesAConnectionToAnotherDatabase) {
  const testing::TestDatabase other(dialect);
  other.Query("CREATE TABLE orders (label VARCHAR(100))");
  const std::string url = testing::PortableUrl(other.url());
  Open(GuardWith({{"database", url}})).Do("close").Wait().OrThrow();

  EXPECT_THAT(Open().Transact(Place("a"), {{"database", url}}), IsNotDoneFor("database"));
  EXPECT_THAT(other.Query("SELECT label FROM orders"), IsEmpty());
  EXPECT_THAT(Delivered(), IsEmpty());
}

TEST_F(GuardTest, RollsTheHalfBackIfTheCommitFails) {
  Query("ALTER TABLE orders ADD UNIQUE (label) DEFERRABLE INITIALLY DEFERRED");
  EXPECT_THAT(Open().Transact(Place("twice") + Record("twice")), IsNotDone());
  EXPECT_THAT(Delivered(), IsEmpty());
}

TEST_F(GuardTest, RidesOutALostStreamAtEachStep) {
  Instance& shop = Open();
  Texts labels;
  for (const Step step : {Step::kPrepareSent, Step::kPrepared, Step::kCommitted, Step::kDecided}) {
    labels.push_back(absl::StrCat("step ", static_cast<int>(step)));
    // So that only the library's own repeat can deliver it.
    inspector->PauseChecks(group, true);
    const Stalled stalled = Stall(shop, step, labels.back());
    shop.broker_link.Break();
    EXPECT_THAT(stalled.call.Wait(), IsOk());
    EXPECT_EQ(Delivered(), labels);
  }
  EXPECT_EQ(Orders(), labels);
}

TEST_F(GuardTest, RidesOutARestartOfTheBroker) {
  Instance& shop = Open();
  const Stalled committed = Stall(Open(), Step::kCommitted, "a");
  const Stalled prepared = Stall(shop, Step::kPrepared, "b");
  RestartBroker();
  BreakBrokerLinks();
  EXPECT_THAT(committed.call.Wait(), IsOk());
  EXPECT_THAT(prepared.call.Wait(), IsOk());
  EXPECT_THAT(Delivered(), UnorderedElementsAre("a", "b"));
}

TEST_F(GuardTest, APrepareThatMeetsAnOperatorsRollbackIsNotDone) {
  Instance& shop = Open();
  const Stalled stalled = Stall(shop, Step::kPrepared, "a");
  inspector->ForceRollback(stalled.id);
  shop.broker_link.Break();
  EXPECT_THAT(stalled.call.Wait(), IsNotDone());
  EXPECT_THAT(Orders(), IsEmpty());
  EXPECT_FALSE(OutboxWasUsed());
}

TEST_P(GuardOnServerTest, AsksTheDatabaseAfterALostCommit) {
  Instance& shop = Open();
  const Stalled lost = Stall(shop, Step::kCommitSent, "lost");
  shop.work_link.Break();
  EXPECT_THAT(lost.call.Wait(), IsNotDone());

  const Stalled unconfirmed = Stall(shop, Step::kCommitSent, "unconfirmed");
  shop.work_link.PassOneTurn();
  shop.work_link.Break();
  EXPECT_THAT(unconfirmed.call.Wait(), IsOk());
  EXPECT_THAT(Delivered(), ElementsAre("unconfirmed"));
  EXPECT_THAT(Orders(), ElementsAre("unconfirmed"));
}

TEST_P(GuardOnServerTest, LeavesToTheCheckWhatItCannotFindOut) {
  Instance& shop = Open();
  const Stalled stalled = Stall(shop, Step::kCommitSent, "a");
  shop.work_link.PassOneTurn();
  shop.guard_link.Sever();
  shop.work_link.Break();
  EXPECT_THAT(stalled.call.Wait(), IsUnknown());
  EXPECT_THAT(inspector->Undecided(topic), ElementsAre(stalled.id));
  shop.guard_link.Heal();
  EXPECT_THAT(DeliveredAfterChecks(), ElementsAre("a"));
}

TEST_F(GuardTest, RollsBackEveryIdThatItDoesNotSend) {
  Instance& shop = Open();
  const Texts first = absl::StrSplit(shop.Commit(Place("first")), '-');
  shop.Commit({Record("silent")});
  EXPECT_THAT(shop.Transact(Place("failed") + FailStep()), IsNotDone());
  EXPECT_THAT(shop.Transact({SendStep(Order("x", std::string(257, 'k')))}), IsNotDone());
  EXPECT_THAT(shop.Send({With(Order("x"), {{"topic", "a b"}})}), IsNotDone());
  const Texts last = absl::StrSplit(shop.Commit(Place("last")), '-');

  for (int gap = std::stoi(first.at(1)) + 1; gap < std::stoi(last.at(1)); ++gap) {
    const std::string id = absl::StrCat(first[0], "-", gap);
    Await("the rollback of " + id,
          [&] { return inspector->StateOf(id) == v1::TRANSACTION_STATE_ROLLED_BACK; });
  }
  EXPECT_THAT(Delivered(), ElementsAre("first", "last"));
}

TEST_F(GuardTest, PreparesOnlyWhenTheWorkIsOver) {
  Instance& shop = Open();
  const Call slow = shop.Begin(Steps{SendStep(Order("second", "k")), HoldStep(), Record("second")});
  const Hold work = slow.NextHold();
  shop.Commit(Place("first", "k"));
  work.Resume();
  EXPECT_THAT(slow.Wait(), IsOk());
  EXPECT_THAT(Delivered(), ElementsAre("first", "second"));
}

TEST_F(GuardTest, DoesNotMakeSerializableTransactionsFailEachOther) {
  Instance& shop = Open();
  // Each has verified before any commits. A retry would come to its hold again, and never reply.
  const Texts labels = {"a", "b", "c", "d"};
  WarmUp(shop);
  shop.broker_link.HoldReplies();
  std::vector<Call> calls;
  for (const std::string& label : labels) {
    calls.push_back(shop.Begin(Place(label, label) + HoldStep(), {{"isolation", "serializable"}}));
  }
  std::vector<Hold> holds;
  holds.reserve(calls.size());
  for (const Call& call : calls) holds.push_back(call.NextHold());
  for (const Hold& hold : holds) hold.Resume();
  Await("all the prepares", [&] { return inspector->Undecided(topic).size() == labels.size(); });
  shop.broker_link.Heal();
  for (const Call& call : calls) EXPECT_THAT(call.Wait(), IsOk());
  EXPECT_THAT(Delivered(), UnorderedElementsAreArray(labels));
}

ESCROW_CONFORM_ON_EACH_SERVER(GuardOnServerTest);
ESCROW_CONFORM_ON_EACH_DATABASE(GuardOnEachTest);

}  // namespace
}  // namespace escrow::conformance
