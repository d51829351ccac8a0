#include "escrow/inbox.h"

#include <thread>

#include "common/status_macros.h"
#include "tests/sdk/guard/fixture.h"

namespace escrow::testing {
namespace {

class InboxTest : public GuardedTest {
 protected:
  InboxTest() { EXPECT_THAT(inbox.CreateTable(*db), Succeeds()); }

  static Delivery Arrival(const std::string& id, Message message = Order("x"),
                          std::optional<Origin> origin = {}) {
    StoredMessage stored;
    static_cast<Message&>(stored) = std::move(message);
    stored.transaction_id = id;
    stored.origin = std::move(origin);
    return Delivery({.message = std::move(stored)});
  }

  bool IsNew(const Delivery& delivery, const Inbox& to) {
    bool ran = false;
    const Outcome outcome = to.Run(*db, delivery, [&] {
      ran = true;
      return absl::OkStatus();
    });
    EXPECT_THAT(outcome, IsCommitted());
    EXPECT_NE(outcome.repeated, ran);
    return ran;
  }
  bool IsNew(const Delivery& delivery) { return IsNew(delivery, inbox); }

  const Inbox inbox{{.group = "billing"}};
};

TEST_P(InboxTest, ARedeliveryChangesAndSendsNothingTwice) {
  ASSERT_THAT(producer.Send({.topic = "carts"}), Succeeds());
  Consumer consumer = NewConsumer();
  for (const bool repeated : {false, true}) {
    const Delivery cart = consumer.Pull("carts", {.wait = kPatience}).value().deliveries.at(0);
    const Outcome outcome = inbox.Run(guard, *db, cart, Place(*db, std::to_string(cart.attempt())));
    EXPECT_THAT(outcome, IsCommitted());
    EXPECT_EQ(outcome.repeated, repeated);
    ASSERT_THAT(consumer.Nack(cart.receipt(), std::chrono::milliseconds(0)), Succeeds());
  }
  EXPECT_THAT(Orders(), ElementsAre("1"));
  EXPECT_THAT(Bodies(), ElementsAre("1"));
}

TEST_P(InboxTest, FailedWorkDoesNotUseUpTheMessage) {
  const auto fail = [&] {
    ESCROW_RETURN_IF_ERROR(Insert(*db, "a"));
    return Insert(*db, "a");
  };
  const Outcome outcome = inbox.Run(*db, Arrival("p-1"), fail);
  EXPECT_EQ(outcome.kind, Outcome::Kind::kNotDone);
  EXPECT_EQ(outcome.status.code(), absl::StatusCode::kAlreadyExists);
  EXPECT_THAT(Orders(), IsEmpty());
  EXPECT_TRUE(IsNew(Arrival("p-1")));
}

TEST_P(InboxTest, WorkThatLostItsTransactionIsNotCommitted) {
  const auto lose = [&] { return db->Execute("ROLLBACK").status(); };
  EXPECT_FALSE(inbox.Run(*db, Arrival("p-1"), lose, {.max_attempts = 1}).committed());
  EXPECT_TRUE(IsNew(Arrival("p-1")));
}

TEST_P(InboxTest, OfRivalDeliveriesOneTakesEffect) {
  const auto handle = [&](const std::string& name, Isolation isolation) {
    const std::unique_ptr<Database> own = database.Connect();
    for (int i = 0; i < 10; ++i) {
      const std::string id = "p-" + std::to_string(i);
      const auto work = [&] { return Insert(*own, id + name); };
      EXPECT_THAT(inbox.Run(*own, Arrival(id), work, {.isolation = isolation}), IsCommitted());
    }
  };
  {
    const std::jthread first(handle, "a", Isolation::kReadCommitted);
    const std::jthread second(handle, "b", Isolation::kRepeatableRead);
    handle("c", Isolation::kSerializable);
  }
  EXPECT_EQ(Orders().size(), 10);
}

TEST_P(InboxTest, EachGroupAndTopicCountsForItself) {
  EXPECT_TRUE(IsNew(Arrival("p-1")));
  EXPECT_TRUE(IsNew(Arrival("p-1", {.topic = "Orders"})));
  EXPECT_TRUE(IsNew(Arrival("p-1"), Inbox({.group = "shipping"})));
  EXPECT_FALSE(IsNew(Arrival("p-1")));
  const std::string longest(127, 'x');
  const Message event = {.topic = longest, .event = Event{std::string(9000, 's'), "1", "t"}};
  EXPECT_TRUE(IsNew(Arrival("p-1", event), Inbox({.group = longest})));
}

TEST_P(InboxTest, AnEventIsKnownByItsSourceAndId) {
  const auto event = [](const char* source, const char* id) {
    return Message{.topic = "orders", .event = Event{source, id, "placed"}};
  };
  EXPECT_TRUE(IsNew(Arrival("p-1", event("ab", "c"))));
  EXPECT_FALSE(IsNew(Arrival("p-2", event("ab", "c"))));
  EXPECT_TRUE(IsNew(Arrival("p-3", event("a", "bc"))));
  Message reused = event("ab", "c");
  reused.event->fingerprint = 7;
  EXPECT_TRUE(IsNew(Arrival("p-4", reused)));
  EXPECT_FALSE(IsNew(Arrival("p-5", reused)));
}

TEST_P(InboxTest, ARocketMqMessageIsKnownByItsClientsIdAndItsContent) {
  const Origin origin = {.message_id = "01AB"};
  EXPECT_TRUE(IsNew(Arrival("p-1", Order("x"), origin)));
  EXPECT_FALSE(IsNew(Arrival("p-2", Order("x"), origin)));
  EXPECT_TRUE(IsNew(Arrival("p-3", Order("from a twin container"), origin)));
  EXPECT_TRUE(IsNew(Arrival("p-4", Order("x"), Origin())));
  EXPECT_TRUE(IsNew(Arrival("p-5", Order("x"), Origin())));
}

TEST_P(InboxTest, NamesWhatIsWrong) {
  const auto nothing = [] { return absl::OkStatus(); };
  EXPECT_THAT(Inbox({}).Run(*db, Arrival("p-1"), nothing), IsNotDone("`group`"));
  EXPECT_THAT(Inbox({.group = "g", .table = "absent"}).Run(*db, Arrival("p-1"), nothing),
              IsNotDone("CreateTable"));
  EXPECT_THAT(inbox.Run(*db, Arrival(""), nothing), IsNotDone("lacks a topic or an id"));
}

ESCROW_TEST_ON_EACH_DATABASE(InboxTest);

}  // namespace
}  // namespace escrow::testing
