// The drainer: what waits in the outbox is sent once, and in order.
#include "absl/cleanup/cleanup.h"
#include "absl/strings/escaping.h"
#include "clients/conformance/suite/fixture.h"

namespace escrow::conformance {
namespace {

class DrainerOnEachTest : public OnDatabase {
 protected:
  // Writes a row as another library would, and gives its id.
  std::string Plant(Database& connection, const std::string& text, std::size_t size) {
    static int count = 0;
    std::string id = absl::StrCat("00000000000000ab-", ++count);
    connection
        .Execute(
            "INSERT INTO escrow_guard_outbox (id, part, producer_group, topic, at_ms, size, "
            "message) "
            "VALUES (?, 0, ?, ?, ?, ?, ?)",
            {id, group, topic, absl::StrCat(NowMs()), absl::StrCat(size), text})
        .value();
    return id;
  }

  void PlantOrder(Database& connection, const std::string& body) {
    v1::Message message;
    message.set_topic(topic);
    message.set_body(body);
    Plant(connection, absl::Base64Escape(message.SerializeAsString()), message.ByteSizeLong());
  }

  std::map<std::string, Texts> BodiesByKey() {
    std::map<std::string, Texts> bodies;
    for (const v1::StoredMessage& each : inspector->Read(topic)) {
      bodies[each.message().ordering_key()].push_back(each.message().body());
    }
    return bodies;
  }

  // Lets the instance's drainer prepare its transaction, and keeps it from deleting the rows.
  std::unique_ptr<Database> StallBeforeTheDelete(Instance& shop, const std::string& label) {
    const std::string id = shop.Commit(Place(label, "k") + SendStep(Order(label + " too", "k")));
    std::unique_ptr<Database> lock = database->Connect();
    EXPECT_TRUE(lock->Begin(Isolation::kReadCommitted).ok());
    lock->Execute("SELECT part FROM escrow_guard_outbox WHERE id = ? FOR UPDATE", {id}).value();
    shop.broker_link.Heal();
    Await("the drainer's prepare",
          [&] { return inspector->StateOf(id) != v1::TRANSACTION_STATE_UNSPECIFIED; });
    AwaitLockWait();
    EXPECT_EQ(inspector->StateOf(id), v1::TRANSACTION_STATE_PENDING);
    return lock;
  }

  void KillADrainerAtEveryStep(Adapter& victim, Adapter& survivor) {
    inspector->PauseChecks(group, true);
    Instance& deleted = OpenAway({}, victim);
    Instance& prepared = OpenAway({}, victim);
    Instance& unsent = OpenAway({}, victim);

    std::unique_ptr<Database> lock = StallBeforeTheDelete(deleted, "deleted");
    deleted.broker_link.HoldRequests();
    lock.reset();
    Await("the drainer's delete", [&] { return OutboxRows() == 0; });
    lock = StallBeforeTheDelete(prepared, "prepared");
    unsent.Commit(Place("unsent", "k"));

    victim.Kill();
    BreakBrokerLinks();
    lock.reset();
    Open({}, survivor);
    Await("the survivor's drainer", [&] { return OutboxRows() == 0; });
    inspector->PauseChecks(group, false);
    EXPECT_THAT(DeliveredAfterChecks(),
                ElementsAre("deleted", "deleted too", "prepared", "prepared too", "unsent"));
  }
};

using DrainerOnServerTest = DrainerOnEachTest;
using DrainerTest = DrainerOnEachTest;
using DrainerOnMySqlTest = DrainerOnEachTest;

TEST_P(DrainerOnEachTest, SendsThePeersRowsAndThePeerSendsItsOwn) {
  for (const auto& [writer, drainer] :
       {std::pair(&Peer(), &Subject()), std::pair(&Subject(), &Peer())}) {
    topic += "-next";
    Steps steps;
    for (const Json& message : OddMessages()) steps.push_back(SendStep(message));
    const std::string id = OpenAway({}, *writer).Commit(steps);
    Instance& sender = Open({}, *drainer);
    Delivered();
    EXPECT_EQ(Messages(), OddMessages());
    EXPECT_EQ(inspector->StateOf(id), v1::TRANSACTION_STATE_COMMITTED);
    sender.Do("close").Wait().OrThrow();
  }
}

TEST_P(DrainerOnServerTest, FinishesForAPeerThatIsKilledAtEveryStep) {
  KillADrainerAtEveryStep(Peer(), Subject());
}

TEST_P(DrainerOnServerTest, IsKilledAtEveryStepAndThePeerFinishes) {
  KillADrainerAtEveryStep(Subject(), Peer());
}

TEST_P(DrainerOnEachTest, SeveralAtOnceSendEachMessageOnceAndInOrder) {
  const std::vector<Instance*> shops = {&OpenAway(), &OpenAway(), &OpenAway({}, Peer())};
  std::map<std::string, Texts> sent;
  const auto place = [&](int number, int messages) {
    Steps steps;
    for (int part = 0; part < messages; ++part) {
      const std::string key = absl::StrCat("k", (number + (part % 2)) % 5);
      sent[key].push_back(absl::StrCat(number, ".", part));
      steps.push_back(SendStep(Order(sent[key].back(), key)));
    }
    shops[number % shops.size()]->Commit(steps);
  };
  // More than a page, whose end falls within a transaction.
  int number = 0;
  while (number < 12) place(number++, 25);
  for (Instance* shop : shops) shop->broker_link.Heal();
  Await("a drainer to begin", [&] { return OutboxRows() < 300; });
  while (number < 21) place(number++, 2);

  DeliveredAfterChecks();
  EXPECT_EQ(BodiesByKey(), sent);
}

TEST_P(DrainerOnEachTest, PagesOfRowsBehindABlockedKeyKeepTheirOrderAndHoldUpNoOtherKey) {
  // In another group, so that only this instance can send what it has written.
  Instance& away = OpenAway({{"group", group + "-away"}}, Peer());
  Instance& shop = OpenAway();
  std::map<std::string, Texts> sent;
  const auto place = [&](Instance& instance, const Texts& keys) {
    Steps steps;
    for (const std::string& key : keys) {
      sent[key].push_back(absl::StrCat(key, ".", sent[key].size()));
      steps.push_back(SendStep(Order(sent[key].back(), key)));
    }
    instance.Commit(steps);
  };
  place(away, {"k"});
  for (const std::string second : {"x", "y", "z"}) {
    place(shop, Texts(180, "k"));
    place(shop, {"k", second});
    place(shop, {second});
    place(shop, {"free"});
  }
  // More blocked keys than the query for a page leaves out.
  Texts many = {"z"};
  while (many.size() < 120) many.push_back(absl::StrCat("many", many.size()));
  place(shop, many);
  place(shop, Texts(140, "many119"));
  place(shop, {""});
  place(shop, {"free"});

  shop.broker_link.Heal();
  AwaitBodies(5);
  EXPECT_THAT(Bodies(), UnorderedElementsAre("free.0", "free.1", "free.2", ".0", "free.3"));
  away.broker_link.Heal();
  Delivered();
  EXPECT_EQ(BodiesByKey(), sent);
}

TEST_P(DrainerOnEachTest, ARefusedMessageStaysVisibleAndBlocksOnlyItsKey) {
  RestartBroker({"--no-auto-create"});
  inspector->CreateTopic(topic);
  const std::string missing = topic + "-missing";
  const Json astray = SendStep(With(Order("astray"), {{"topic", missing}}));
  Instance& shop = OpenAway(GuardWith({{"max_outbox_messages", 20}}));
  const std::string refused = shop.Commit(Place("a", "k") + astray);
  shop.Commit(Place("b", "k"));
  shop.Commit(Place("other key", "j"));
  shop.broker_link.Heal();

  const std::string refusals = "SELECT refusal FROM escrow_guard_outbox WHERE refusal IS NOT NULL";
  Await("the refusal", [&] { return OutboxRows() == 3 && !Query(refusals).empty(); });
  EXPECT_THAT(Query(refusals), ::testing::Each(HasSubstr(missing)));
  EXPECT_THAT(Query(refusals + " AND id <> ?", {refused}), IsEmpty());
  // The round that sends this one has begun after the refusal, and has counted it.
  OpenAway({}, Peer()).Commit(Place("no key"));
  AwaitBodies(2);
  AwaitBacklog(shop);
  EXPECT_THAT(Bodies(), ElementsAre("other key", "no key"));

  // A blocked key may fill only half of the outbox, and what the broker can refuse at once fails.
  EXPECT_THAT(shop.Transact(Steps(8, SendStep(Order("many", "k")))), IsNotDoneFor("outbox"));
  EXPECT_THAT(shop.Transact(Place("refused at once") + astray), IsNotDoneFor(missing));
  shop.Commit(Place("c", "k"));
  inspector->CreateTopic(missing);
  EXPECT_THAT(Delivered(), ElementsAre("other key", "no key", "a", "b", "c"));
  EXPECT_EQ(inspector->Read(missing).size(), 1);
  AwaitBacklog(shop);
}

TEST_P(DrainerTest, ARollbackStandsAfterTheBrokerHasForgottenIt) {
  const std::string id = LoseReplyToPrepare("rolled back", Peer()).Wait().OrThrow().id();
  inspector->ForceRollback(id);
  Query("UPDATE escrow_guard_outbox SET order_key = ?, refusal = 'an earlier reason'",
        {topic + ":k"});
  Instance& shop = Open();
  shop.Commit(Place("behind", "k"));
  Await("the mark", [&] {
    return Query("SELECT id FROM escrow_guard_outbox WHERE refusal LIKE 'rolled back: %'") ==
           Texts{id};
  });

  // The round that sends this one has come past the other two.
  WipeBroker();
  PlantOrder(*db, "no key");
  AwaitBodies(1);
  ASSERT_THAT(Bodies(), ElementsAre("no key"));
  EXPECT_EQ(inspector->StateOf(id), v1::TRANSACTION_STATE_UNSPECIFIED);
  EXPECT_EQ(OutboxRows(), 2);
  AwaitBacklog(shop);

  Query("UPDATE escrow_guard_outbox SET refusal = NULL");
  EXPECT_THAT(Delivered(), ElementsAre("no key", "rolled back", "behind"));
}

TEST_P(DrainerTest, NoRefusalReplacesTheMarkThatAnotherInstanceHasJustWritten) {
  Instance& shop = OpenAway();
  Plant(*db, "////", 3);
  const std::unique_ptr<Database> other = database->Connect();
  ASSERT_TRUE(other->Begin(Isolation::kReadCommitted).ok());
  other->Execute("UPDATE escrow_guard_outbox SET refusal = 'rolled back: by hand'", {}).value();
  shop.broker_link.Heal();
  AwaitLockWait();
  ASSERT_TRUE(other->Commit().ok());
  PlantOrder(*db, "a");
  AwaitBodies(1);
  EXPECT_THAT(Query("SELECT refusal FROM escrow_guard_outbox"),
              ElementsAre("rolled back: by hand"));
}

TEST_P(DrainerOnServerTest, IsNotHeldUpByAnOpenTransaction) {
  Open();
  const std::unique_ptr<Database> slow = database->Connect();
  ASSERT_TRUE(slow->Begin(Isolation::kDefault).ok());
  PlantOrder(*slow, "slow");
  PlantOrder(*db, "quick");
  EXPECT_THAT(Delivered(), ElementsAre("quick"));
  ASSERT_TRUE(slow->Commit().ok());
  EXPECT_THAT(Delivered(), ElementsAre("quick", "slow"));
}

TEST_P(DrainerOnMySqlTest, SendsNoUncommittedRowWhateverTheServersLevel) {
  const std::string set_level = "SET GLOBAL TRANSACTION ISOLATION LEVEL ";
  const absl::Cleanup restore = [&] { Query(set_level + "REPEATABLE READ"); };
  Query(set_level + "READ UNCOMMITTED");
  Open();
  const std::unique_ptr<Database> slow = database->Connect();
  ASSERT_TRUE(slow->Begin(Isolation::kReadCommitted).ok());
  PlantOrder(*slow, "undone");
  PlantOrder(*db, "quick");
  Await("the drainer's prepare",
        [&] { return !inspector->Undecided(topic).empty() || !Bodies().empty(); });
  ASSERT_TRUE(slow->Rollback().ok());
  EXPECT_THAT(Delivered(), ElementsAre("quick"));
}

TEST_P(DrainerTest, IsNotHeldUpByARowThatIsNoMessage) {
  Instance& shop = Open();
  const std::string damaged = Plant(*db, "////", 3);
  PlantOrder(*db, "a");
  AwaitBodies(1);
  Await("the refusal", [&] {
    return Query("SELECT id FROM escrow_guard_outbox WHERE refusal IS NOT NULL") == Texts{damaged};
  });
  AwaitBacklog(shop);
}

TEST_P(DrainerTest, AKeyIsBlockedOnlyFromTheRowThatCannotGo) {
  Instance& away = OpenAway({{"group", group + "-away"}}, Peer());
  Instance& shop = OpenAway();
  const std::string damaged = shop.Commit(Place("damaged", "j"));
  Query("UPDATE escrow_guard_outbox SET message = '////'");
  shop.Commit(Place("behind damaged", "j"));
  shop.Commit(Place("first", "k"));
  away.Commit(Place("second", "k"));
  shop.broker_link.Heal();
  AwaitBodies(1);
  away.broker_link.Heal();
  AwaitBodies(2);
  Query("DELETE FROM escrow_guard_outbox WHERE id = ?", {damaged});
  EXPECT_THAT(Delivered(), ElementsAre("first", "second", "behind damaged"));
}

TEST_P(DrainerTest, SendsABacklogThatIsLargerThanAFrame) {
  Instance& shop = OpenAway();
  const std::string body = BinaryBody(3'500'000);
  for (int i = 0; i < 5; ++i) PlantOrder(*db, body);
  shop.broker_link.Heal();
  EXPECT_TRUE(Delivered() == Texts(5, body));
}

ESCROW_CONFORM_ON(DrainerTest, Dialect::kPostgres);
ESCROW_CONFORM_ON(DrainerOnMySqlTest, Dialect::kMySql);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(DrainerOnMySqlTest);
ESCROW_CONFORM_ON_EACH_SERVER(DrainerOnServerTest);
ESCROW_CONFORM_ON_EACH_DATABASE(DrainerOnEachTest);

}  // namespace
}  // namespace escrow::conformance
