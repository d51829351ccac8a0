// When the guard writes to its outbox, and what it writes there.
#include <sys/wait.h>

#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "clients/conformance/suite/fixture.h"

namespace escrow::conformance {
namespace {

using OutboxTest = Conformance;
using OutboxOnServerTest = OnDatabase;
using OutboxOnEachTest = OnDatabase;

const Json kImpatient = {{"guard", {{"prepare_timeout_ms", 500}}}};

// Users belong to the server, which outlives the case.
std::string NewUser(Database& db) {
  static int count = 0;
  std::string user = absl::StrCat("clerk", ++count);
  db.Execute("CREATE USER " + user).value();
  return user;
}

Json AsUser(const testing::TestDatabase& database, const std::string& user) {
  const std::string login = "//" + user + "@";
  return {{"database", absl::StrReplaceAll(testing::PortableUrl(database.url()),
                                           {{"//postgres@", login}, {"//root@", login}})}};
}

TEST_P(OutboxOnEachTest, TakesTheMessagesOfAServiceThatStartsWithoutABroker) {
  Instance& shop = OpenAway();
  std::vector<Json> messages = OddMessages();
  Steps steps = {Record("a")};
  for (const Json& message : messages) steps.push_back(SendStep(message));
  const std::int64_t before_ms = NowMs();
  const std::string first = shop.Commit(steps);
  EXPECT_THAT(shop.Transact(Place("failed") + FailStep()), IsNotDone());
  const std::string second = shop.Commit(Place("b"));
  messages.push_back(Order("b"));

  const auto column = [&](const std::string& name) {
    return Query("SELECT " + name + " FROM escrow_guard_outbox ORDER BY seq");
  };
  const Texts ids = {first, first, first, first, second};
  EXPECT_THAT(first, ::testing::MatchesRegex("[0-9a-f]{16}-[0-9]+"));
  ASSERT_EQ(column("id"), ids);
  EXPECT_THAT(column("part"), ElementsAre("0", "1", "2", "3", "0"));
  EXPECT_EQ(column("producer_group"), Texts(5, group));
  EXPECT_EQ(column("topic"), Texts(5, topic));
  std::string longest_key = topic + ":";
  for (int i = 0; i < 256; ++i) longest_key += "%3F";
  EXPECT_THAT(column("order_key"),
              ElementsAre(topic + ":a%20b%2F%C3%BC%27%22%5C%25%3A%2A%2B%21%28%29~_.-%F0%9F%98%80",
                          "NULL", longest_key, "NULL", "NULL"));
  EXPECT_EQ(column("refusal"), Texts(5, "NULL"));
  EXPECT_GE(Number("SELECT MIN(at_ms) FROM escrow_guard_outbox"), before_ms);
  EXPECT_LE(Number("SELECT MAX(at_ms) FROM escrow_guard_outbox"), NowMs());
  const Texts texts = column("message");
  for (std::size_t i = 0; i < texts.size(); ++i) {
    std::string bytes;
    v1::Message stored;
    ASSERT_TRUE(absl::Base64Unescape(texts[i], &bytes) && stored.ParseFromString(bytes));
    EXPECT_EQ(texts[i], absl::Base64Escape(bytes));
    EXPECT_EQ(column("size")[i], absl::StrCat(bytes.size()));
    EXPECT_EQ(JsonOf(stored), messages[i]);
  }
  if (dialect == Dialect::kSqlite) {
    EXPECT_THAT(Query("SELECT at_ms FROM escrow_guard WHERE id = '#outbox'"),
                ElementsAre(column("seq").back()));
  }
  AwaitBacklog(shop);

  // Pruning may take an id while its messages wait.
  Query("DELETE FROM escrow_guard WHERE id = ?", {first});
  Query("UPDATE escrow_guard SET at_ms = ? WHERE id = ?", {absl::StrCat(before_ms - 9), second});
  shop.broker_link.Heal();
  Delivered();
  EXPECT_EQ(Messages(), messages);
  Texts sent_as;
  for (const v1::StoredMessage& each : inspector->Read(topic)) {
    sent_as.push_back(each.transaction_id());
  }
  EXPECT_EQ(sent_as, ids);
  EXPECT_THAT(Query("SELECT id FROM escrow_guard WHERE id NOT LIKE '#%' AND at_ms >= ?",
                    {absl::StrCat(before_ms)}),
              UnorderedElementsAre(first, second));
  AwaitBacklog(shop);
  // It prepares before its COMMIT again.
  Stall(shop, Step::kPrepared, "c");
}

TEST_F(OutboxTest, KeepsTheSendersTraceContext) {
  Instance& shop = OpenAway();
  shop.Commit(Place("a"), Traced());
  shop.broker_link.Heal();
  ASSERT_THAT(Delivered(), ElementsAre("a"));
  EXPECT_THAT(Messages()[0]["properties"].value("traceparent", ""), HasSubstr(kTraceId));
}

TEST_F(OutboxTest, TakesOverWhileTheBrokerIsDown) {
  Instance& shop = Open(kImpatient);
  broker().Kill();
  shop.Commit(Place("a", "k"));
  shop.Commit(Place("b", "k"));
  EXPECT_EQ(OutboxRows(), 2);
  RestartBroker();
  EXPECT_THAT(Delivered(), ElementsAre("a", "b"));
}

TEST_F(OutboxTest, TakesOverWhileTheBrokerHangs) {
  Instance& shop = Open(kImpatient);
  {
    const absl::Cleanup resume = [] { broker().Signal(SIGCONT); };
    broker().Signal(SIGSTOP);
    siginfo_t stopped{};
    testing::OrThrow(::waitid(P_PID, broker().pid(), &stopped, WSTOPPED | WNOWAIT), "waitid");
    shop.Commit(Place("a", "k"));
    shop.Commit(Place("b", "k"));
    EXPECT_EQ(OutboxRows(), 2);
  }
  EXPECT_THAT(Delivered(), ElementsAre("a", "b"));
}

TEST_F(OutboxTest, TakesOverWhileTheBrokerIsFull) {
  WipeBroker();
  RestartBroker({"--retention-size=1MiB"});
  Instance& shop = Open();
  const std::string body(100'000, 'a');
  inspector->Fill(MessageOf(With(Order(body), {{"topic", "elsewhere"}})));
  shop.Commit({SendStep(Order(body))});
  AwaitBacklog(shop);
  EXPECT_THAT(Query("SELECT refusal FROM escrow_guard_outbox"), ElementsAre("NULL"));
  RestartBroker();
  EXPECT_TRUE(Delivered() == Texts{body});
}

TEST_F(OutboxTest, TakesOverAtTheBrokersLimit) {
  RestartBroker({"--max-pending-per-group=1"});
  Instance& shop = Open();
  const std::string in_the_way = LeaveHalf("other", /*committed=*/false);
  shop.Commit(Place("a"));
  EXPECT_EQ(OutboxRows(), 1);
  inspector->ForceRollback(in_the_way);
  EXPECT_THAT(Delivered(), ElementsAre("a"));
}

TEST_F(OutboxTest, KeepsHalfOfItsRoomFromWhatTheBrokersLimitRefuses) {
  RestartBroker({"--max-pending-per-group=1"});
  Instance& shop = Open(GuardWith({{"max_outbox_messages", 20}}));
  const std::string in_the_way = LeaveHalf("other", /*committed=*/false);
  // The round that refuses the second has counted the first refusal.
  for (const char* label : {"a", "b"}) {
    shop.Commit(Place(label));
    Await("the refusal",
          [&] { return Number("SELECT COUNT(refusal) FROM escrow_guard_outbox") == OutboxRows(); });
  }
  EXPECT_THAT(shop.Transact(Steps(12, SendStep(Order("many")))), IsNotDoneFor("outbox"));
  inspector->ForceRollback(in_the_way);
  EXPECT_THAT(Delivered(), UnorderedElementsAre("a", "b"));
}

TEST_F(OutboxTest, AClientClosesCleanlyWithRollbacksThatNoBrokerHasHeard) {
  Instance& shop = OpenAway();
  EXPECT_THAT(shop.Transact(Place("failed") + FailStep()), IsNotDone());
  shop.Commit(Place("a"));
  EXPECT_THAT(shop.Do("close").Wait(), IsOk());
  Open({}, Peer());
  EXPECT_THAT(Delivered(), ElementsAre("a"));
}

TEST_F(OutboxTest, TakesATransactionWhoseProducerTheBrokerHasForgotten) {
  Instance& shop = Open();
  const Call slow = shop.Begin(Place("a") + HoldStep());
  const Hold work = slow.NextHold();
  WipeBroker();
  Await("a new registration", [&] { return shop.Send({Elsewhere()}).ok(); });
  work.Resume();
  const std::string id = slow.Wait().OrThrow().id();
  ASSERT_THAT(Delivered(), ElementsAre("a"));
  EXPECT_EQ(inspector->Read(topic)[0].transaction_id(), id);
}

TEST_F(OutboxTest, APrepareWhoseReplyIsLostIsSentOnceOrRolledBack) {
  Query("ALTER TABLE orders ADD UNIQUE (label) DEFERRABLE INITIALLY DEFERRED");
  Query("INSERT INTO orders VALUES ('taken')");
  inspector->PauseChecks(group, true);
  const Call fails = LoseReplyToPrepare("taken");
  const Call commits = LoseReplyToPrepare("a");
  EXPECT_THAT(fails.Wait(), IsNotDone());
  EXPECT_THAT(commits.Wait(), IsOk());
  EXPECT_EQ(OutboxRows(), 1);
  BreakBrokerLinks();
  EXPECT_THAT(Delivered(), ElementsAre("a"));
}

TEST_P(OutboxOnEachTest, ACheckTakesOutWhatTheBrokerHasAlready) {
  const std::string id = LoseReplyToPrepare("a", Peer()).Wait().OrThrow().id();
  // No drainer of this group sends it now, and only the outbox shows that it has committed.
  Query("UPDATE escrow_guard_outbox SET producer_group = 'another'");
  Query("DELETE FROM escrow_guard WHERE id = ?", {id});
  Open();
  Peer().Kill();
  BreakBrokerLinks();
  EXPECT_THAT(DeliveredAfterChecks(), ElementsAre("a"));
}

TEST_P(OutboxOnEachTest, NoMessageOvertakesOneThatWaitsWithItsKey) {
  // In another group, so that only this instance can send what it has written.
  Instance& away = OpenAway({{"group", group + "-away"}}, Peer());
  Instance& shop = Open();
  const std::string key = "k'ü";
  away.Commit(Place("first", key));
  shop.Commit(Place("with second") + SendStep(Order("free", "x")) + SendStep(Order("second", key)));
  shop.Commit(Place("behind free", "x"));
  shop.Commit(Place("other key", "K'ü"));
  shop.Commit({SendStep(With(Order("other topic", key), {{"topic", "elsewhere"}}))});
  AwaitBodies(1);
  AwaitBacklog(shop);
  EXPECT_EQ(OutboxRows(), 5);
  EXPECT_THAT(Bodies(), ElementsAre("other key"));

  // Between the delete of "first" and its commit, messages without its key may pass it.
  shop.broker_link.HoldRequests();
  away.broker_link.Heal();
  AwaitBodies(2);
  shop.broker_link.Heal();
  EXPECT_THAT(Delivered(),
              ElementsAre("other key", "first", "with second", "free", "second", "behind free"));
}

TEST_P(OutboxOnServerTest, NoMessageOvertakesOneThatItsSnapshotLacks) {
  Instance& away = OpenAway({{"group", group + "-away"}}, Peer());
  Instance& shop = Open();
  // MySQL's default is REPEATABLE READ, and its first read takes the snapshot.
  const bool is_mysql = dialect == Dialect::kMySql;
  const Json read = is_mysql ? SqlStep("SELECT COUNT(*) INTO @n FROM orders") : Record("read");
  const Call late = shop.Begin({read, HoldStep(), SendStep(Order("second", "k"))},
                               is_mysql ? Json() : Json({{"isolation", "repeatable_read"}}));
  const Hold work = late.NextHold();
  away.Commit(Place("first", "k"));
  work.Resume();
  EXPECT_THAT(late.Wait(), IsOk());
  EXPECT_EQ(OutboxRows(), 2);
  away.broker_link.Heal();
  EXPECT_THAT(Delivered(), ElementsAre("first", "second"));
}

TEST_F(OutboxTest, RefusesWhatWouldPassItsLimits) {
  // Before the guard starts, or a slow count of the empty table could replace a later one.
  OpenAway().Commit(Steps(4, SendStep(Order("a"))));
  Instance& shop = OpenAway(GuardWith({{"max_outbox_messages", 10}, {"max_outbox_bytes", 5000}}));
  AwaitBacklog(shop);
  EXPECT_THAT(shop.Transact(Steps(7, SendStep(Order("many"))) + Record("many")),
              IsNotDoneFor("outbox"));
  EXPECT_THAT(shop.Transact({Record("large"), SendStep(Order(BinaryBody(4990)))}),
              IsNotDoneFor("outbox"));
  shop.Commit(Place("b"));
  EXPECT_THAT(Orders(), ElementsAre("b"));

  shop.broker_link.Heal();
  EXPECT_THAT(Delivered(), ElementsAre("a", "a", "a", "a", "b"));
  // The limits are not for what the broker takes at once.
  EXPECT_THAT(shop.Transact(Steps(11, SendStep(Order("many")))), IsOk());
}

TEST_P(OutboxOnEachTest, AGuardWithoutTheTableWorksAndSaysSoOnce) {
  Open({}, Peer()).Do("close").Wait().OrThrow();
  Query("DROP TABLE escrow_guard_outbox");
  const auto warnings = [] {
    const Texts lines = absl::StrSplit(Subject().log(), '\n');
    return std::ranges::count_if(lines, [](const std::string& line) {
      return absl::StrContains(line, "escrow_guard_outbox");
    });
  };
  Instance& shop = Open(GuardWith({{"create_table", false}}));
  Await("a warning that names escrow_guard_outbox", [&] { return warnings() > 0; });
  shop.Send({Order("a")}).OrThrow();
  const auto at_first = warnings();
  shop.Commit(Place("b", "k"));
  EXPECT_EQ(Check(LeaveHalf("c", /*committed=*/true)), v1::TRANSACTION_STATE_COMMITTED);
  AwaitBodies(3);
  EXPECT_FALSE(
      testing::WaitUntil([&] { return warnings() > at_first; }, std::chrono::milliseconds(1200)));

  Instance& away =
      OpenAway(With(GuardWith({{"create_table", false}}), {{"request_timeout_ms", 300}}));
  EXPECT_THAT(away.Transact(Place("refused")), IsNotDone());
  EXPECT_THAT(Orders(), ElementsAre("b"));

  // Once the table is there, it is used.
  OpenAway({}, Peer()).Commit(Place("d"));
  EXPECT_THAT(Delivered(), UnorderedElementsAre("a", "b", "c", "d"));
}

TEST_P(OutboxOnServerTest, AGuardThatMayNotReadTheTableWorksWithoutIt) {
  Open({}, Peer()).Do("close").Wait().OrThrow();
  const std::string user = NewUser(*db);
  if (dialect == Dialect::kPostgres) Query("GRANT USAGE ON SCHEMA public TO " + user);
  for (const char* table : {"escrow_guard", "orders"}) {
    Query(absl::StrCat("GRANT SELECT, INSERT, UPDATE, DELETE ON ", table, " TO ", user));
  }
  const Json login = AsUser(*database, user);
  Instance& shop = Open(GuardWith(With(login, {{"create_table", false}})));
  Await("a warning that names escrow_guard_outbox",
        [] { return absl::StrContains(Subject().log(), "escrow_guard_outbox"); });
  shop.Commit(Place("a", "k"), login);
  EXPECT_EQ(Check(LeaveHalf("b", /*committed=*/true)), v1::TRANSACTION_STATE_COMMITTED);
  EXPECT_THAT(Delivered(), UnorderedElementsAre("a", "b"));
}

TEST_F(OutboxTest, APassingErrorAtTheStartLetsNoMessageOvertake) {
  Instance& away = OpenAway({{"group", group + "-away"}}, Peer());
  away.Commit(Place("first", "k"));
  const std::string user = NewUser(*db);
  Query("ALTER USER " + user + " SUPERUSER");
  Query("ALTER USER " + user + " SET statement_timeout = '300ms'");
  const std::unique_ptr<Database> lock = database->Connect();
  ASSERT_TRUE(lock->Begin(Isolation::kReadCommitted).ok());
  lock->Execute("LOCK TABLE escrow_guard_outbox").value();

  // A call may wait for the lock, so either result is right.
  const auto ends_soon = [](const Call& call) {
    return testing::WaitUntil([&] { return call.answered(); }, std::chrono::seconds(3));
  };
  Instance& shop = NewInstance();
  const Call opening = shop.BeginOpen(GuardWith(AsUser(*database, user)));
  std::optional<Call> second;
  if (ends_soon(opening) && opening.Wait().ok()) {
    second = shop.Begin(Place("second", "k"));
    ends_soon(*second);
  }
  ASSERT_TRUE(lock->Rollback().ok());
  if (!second) second = (opening.Wait().ok() ? shop : Open()).Begin(Place("second", "k"));
  EXPECT_THAT(second->Wait(), IsOk());
  away.broker_link.Heal();
  EXPECT_THAT(Delivered(), ElementsAre("first", "second"));
}

ESCROW_CONFORM_ON_EACH_SERVER(OutboxOnServerTest);
ESCROW_CONFORM_ON_EACH_DATABASE(OutboxOnEachTest);

}  // namespace
}  // namespace escrow::conformance
