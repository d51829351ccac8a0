#include "tests/sdk/fixture.h"

namespace escrow::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class MessageFeaturesTest : public SdkTest {
 protected:
  Producer producer = NewProducer();
  Consumer consumer = NewConsumer();
  Collected<std::string> handled;
};

TEST_F(MessageFeaturesTest, ADelayedMessageIsNotEarlyAndCanBeRecalledUntilThen) {
  const auto now = std::chrono::system_clock::now();
  const Sent recalled =
      producer.Send({.topic = "orders", .deliver_at = now + std::chrono::hours(1)}).value();
  const Sent soon =
      producer.Send({.topic = "orders", .deliver_at = now + std::chrono::milliseconds(300)})
          .value();
  EXPECT_TRUE(recalled.placements[0].held);
  EXPECT_THAT(producer.Recall(recalled.id), Succeeds());

  const Pulled pulled = consumer.Pull("orders", {.wait = kPatience}).value();
  ASSERT_THAT(pulled.deliveries, SizeIs(1));
  EXPECT_GE(pulled.deliveries[0].released_at(), pulled.deliveries[0].message().deliver_at);
  EXPECT_THAT(producer.Recall(soon.id), FailsAs(ErrorKind::kTooLate, "released"));
}

TEST_F(MessageFeaturesTest, ConcurrentHandlersGetEachKeyInOrderThroughRetries) {
  std::vector<Message> batch;
  batch.reserve(60);
  for (int i = 0; i < 60; ++i) {
    batch.push_back(
        {.topic = "orders", .body = std::to_string(i), .ordering_key = std::to_string(i % 3)});
  }
  ASSERT_THAT(producer.SendBatch(batch), Succeeds());
  const auto subscription =
      consumer.Subscribe("orders", {.concurrency = 8}, [&](const Delivery& order) {
        if (order.offset() % 7 == 0 && order.attempt() == 1)
          return Retry(std::chrono::milliseconds(5));
        handled.Add(order.body());
        return Ack();
      });
  ASSERT_TRUE(handled.WaitFor(60));
  std::vector<int> next = {0, 1, 2};
  for (const std::string& body : handled.values()) {
    const int number = std::stoi(body);
    EXPECT_EQ(std::exchange(next[number % 3], number + 3), number);
  }
}

TEST_F(MessageFeaturesTest, ASubscriptionFiltersAndAMalformedFilterIsRefusedAtOnce) {
  const Handler collect = [&](const Delivery& order) {
    handled.Add(order.body());
    return Ack();
  };
  EXPECT_THAT(consumer.Subscribe("orders", {.filter = Filter::Sql("total >")}, collect),
              FailsAs(ErrorKind::kInvalidFilter, "column 8"));
  const auto subscription =
      consumer.Subscribe("orders", {.filter = Filter::Sql("total > 100")}, collect);
  for (const char* total : {"99", "101"}) {
    ASSERT_THAT(producer.Send({.topic = "orders", .body = total, .properties = {{"total", total}}}),
                Succeeds());
  }
  ASSERT_TRUE(WaitUntil([&] { return Billing().lag() == 0; }));
  EXPECT_THAT(handled.values(), ElementsAre("101"));
}

TEST_F(MessageFeaturesTest, ASelectorLeavesTheRestAndFiltersAReplay) {
  for (const char* tag : {"eu-west", "us-east"})
    ASSERT_THAT(producer.Send({.topic = "orders", .body = tag, .tag = tag}), Succeeds());
  Filter american = Filter::Jms("JMSType LIKE 'us-%'");
  american.leave_unmatched = true;
  EXPECT_THAT(consumer.Read("orders", {.filter = american})->deliveries, SizeIs(1));
  EXPECT_EQ(consumer.Pull("orders", {.filter = american})->deliveries.at(0).body(), "us-east");
  EXPECT_EQ(consumer.Pull("orders")->deliveries.at(0).body(), "eu-west");
}

TEST_F(MessageFeaturesTest, AMessageExpiresAtTheEarlierOfItsTwoTimes) {
  using std::chrono::hours;
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  EXPECT_THAT(producer.Send({.topic = "orders", .time_to_live = hours(0)}),
              FailsAs(ErrorKind::kInvalidArgument, "time_to_live"));
  const std::chrono::system_clock::time_point earliest(std::chrono::milliseconds(100'000'000'000));
  EXPECT_THAT(
      producer.Send({.topic = "orders", .expires_at = earliest - std::chrono::milliseconds(1)}),
      FailsAs(ErrorKind::kInvalidArgument, "expires_at"));
  EXPECT_THAT(producer.Send({.topic = "old", .expires_at = earliest}), Succeeds());
  const std::vector<Message> batch = {
      {.topic = "orders", .expires_at = now - hours(1), .time_to_live = hours(1)},
      {.topic = "orders", .expires_at = now + hours(9), .time_to_live = hours(1)},
      {.topic = "orders", .time_to_live = std::chrono::milliseconds::max()}};
  ASSERT_THAT(producer.SendBatch(batch), Succeeds());
  const Pulled pulled = consumer.Pull("orders").value();
  ASSERT_THAT(pulled.deliveries, SizeIs(2));
  EXPECT_GE(pulled.deliveries[0].message().expires_at, now + hours(1));
  EXPECT_LT(pulled.deliveries[0].message().expires_at, now + hours(2));
  EXPECT_EQ(Billing().ttl_expired(), 1);
}

TEST_F(MessageFeaturesTest, AnEventKeepsItsAttributesAndItsSecondSenderIsTold) {
  Event event = Event::Now("/shop", "order.placed");
  event.subject = "17";
  EXPECT_THAT(event.id, ::testing::MatchesRegex(
                            "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"));
  EXPECT_NE(event.id, Event::Now("/shop", "order.placed").id);
  EXPECT_FALSE(producer.Send({.topic = "orders", .event = event})->placements[0].duplicate);
  EXPECT_TRUE(NewProducer().Send({.topic = "orders", .event = event})->placements[0].duplicate);
  const Page page = consumer.Read("orders").value();
  ASSERT_THAT(page.deliveries, SizeIs(1));
  EXPECT_EQ(page.deliveries[0].message().event, event);
}

TEST_F(MessageFeaturesTest, ARejectedMessageIsADeadLetterThatKnowsItsOrigin) {
  ASSERT_THAT(producer.Send(Order("poison")), Succeeds());
  const auto subscription =
      consumer.Subscribe("orders", {}, [](const Delivery&) { return Reject(); });
  const Pulled dead =
      NewConsumer({.group = "audit"}).Pull("%DLQ%billing", {.wait = kPatience}).value();
  ASSERT_THAT(dead.deliveries, SizeIs(1));
  EXPECT_EQ(dead.deliveries[0].body(), "poison");
  EXPECT_EQ(dead.deliveries[0].dead_letter_of()->topic, "orders");
  EXPECT_THAT(dead.damaged, IsEmpty());
}

using TraceContextTest = SdkTest;

TEST_F(TraceContextTest, TravelsToTheHandlerAndNeverFailsASend) {
  Producer producer = NewProducer(
      {.connection = {.trace_context = [] { return TraceContext{"00-ab-cd-01", "shop=1"}; }}});
  ASSERT_THAT(producer.Send(Order("plain")), Succeeds());
  StagedTransaction staged = producer.Begin();
  ASSERT_THAT(staged.Send(Order("staged")), Succeeds());
  ASSERT_THAT(staged.Commit(), Succeeds());
  ASSERT_THAT(producer.Send({.topic = "orders", .properties = {{"traceparent", "own"}}}),
              Succeeds());
  Message full = Order("full");
  for (int i = 0; i < 128; ++i) full.properties[std::to_string(i)] = "";
  ASSERT_THAT(producer.Send(full), Succeeds());

  std::vector<std::string> traces;
  const Pulled pulled = NewConsumer().Pull("orders", {}).value();
  traces.reserve(pulled.deliveries.size());
  for (const Delivery& delivery : pulled.deliveries) {
    traces.push_back(delivery.trace_context().traceparent + " " +
                     delivery.trace_context().tracestate);
  }
  EXPECT_THAT(traces,
              ::testing::ElementsAre("00-ab-cd-01 shop=1", "00-ab-cd-01 shop=1", "own ", " "));
}

}  // namespace
}  // namespace escrow::testing
