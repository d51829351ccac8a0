#include <optional>
#include <thread>

#include "tests/sdk/fixture.h"

namespace escrow::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAreArray;

using SendTest = SdkTest;

TEST_F(SendTest, EveryFieldArrivesAsSent) {
  const Message message{.topic = "orders",
                        .body = std::string("\0\xff bytes", 8),
                        .tag = "größe",
                        .keys = {"order-1", "顧客"},
                        .properties = {{"a", "1"}, {"empty", ""}}};
  const Sent sent = NewProducer().Send(message).value();
  ASSERT_THAT(sent.placements, SizeIs(1));
  EXPECT_EQ(sent.placements[0].topic, "orders");

  const Delivery got = NewConsumer().Pull("orders").value().deliveries.at(0);
  EXPECT_EQ(got.id(), sent.id);
  EXPECT_EQ(got.body(), message.body);
  EXPECT_EQ(got.tag(), message.tag);
  EXPECT_EQ(got.keys(), message.keys);
  EXPECT_EQ(got.properties(), message.properties);
  EXPECT_FALSE(got.message().transactional);
  EXPECT_LT(std::chrono::abs(std::chrono::system_clock::now() - got.message().sent_at), 1h);
}

TEST_F(SendTest, ABatchIsAllOrNothing) {
  Producer producer = NewProducer();
  EXPECT_THAT(producer.SendBatch({Order("no"), {.topic = "RMQ_SYS_TRANS_HALF_TOPIC"}}),
              FailsAs(ErrorKind::kInvalidArgument, "RMQ_SYS_"));
  const Sent sent = producer.SendBatch({Order("a"), {.topic = "audit"}, Order("b")}).value();
  ASSERT_THAT(sent.placements, SizeIs(3));
  EXPECT_EQ(sent.placements[1].topic, "audit");
  EXPECT_EQ(sent.placements[2].offset, 1);
  EXPECT_THAT(Bodies(), ElementsAre("a", "b"));
  EXPECT_EQ(NewConsumer().Read("orders").value().deliveries.at(1).id(), sent.id + ".2");
}

TEST_F(SendTest, AnAsynchronousBatchCompletesOnceForAllItsMessages) {
  Collected<absl::StatusOr<Sent>> results;
  Producer producer = NewProducer();
  EXPECT_THAT(producer.SendBatchAsync({}, results.Sink()),
              FailsAs(ErrorKind::kInvalidArgument, "1 to 1024"));
  ASSERT_THAT(producer.SendBatchAsync({Order("no"), {.topic = "RMQ_SYS_X"}}, results.Sink()),
              Succeeds());
  ASSERT_TRUE(results.WaitFor(1));
  ASSERT_THAT(producer.SendBatchAsync({Order("a"), Order("b")}, results.Sink()), Succeeds());
  ASSERT_TRUE(results.WaitFor(2));
  EXPECT_THAT(Bodies(), ElementsAre("a", "b"));

  const auto completions = results.values();
  ASSERT_THAT(completions, SizeIs(2));
  EXPECT_THAT(completions[0], FailsAs(ErrorKind::kInvalidArgument, "RMQ_SYS_"));
  EXPECT_THAT(completions[1].value().placements, SizeIs(2));
}

TEST_F(SendTest, TheLargestBodiesMakeTheRoundTrip) {
  const std::string body(kMaxBodyBytes, 'x');
  ASSERT_THAT(NewProducer().SendBatch({Order(body), Order(body)}), Succeeds());
  EXPECT_TRUE(Bodies() == std::vector({body, body}));
}

TEST_F(SendTest, ABadMessageIsRefusedWithoutHurtingItsNeighbours) {
  Collected<absl::StatusOr<Sent>> results;
  Producer producer = NewProducer({.brokers = {proxy.address()}});
  ASSERT_THAT(producer.SendAsync(Order("before"), results.Sink()), Succeeds());
  const auto refusal = [&](Message message) {
    return producer.SendAsync(std::move(message), results.Sink());
  };
  EXPECT_THAT(refusal(Order(std::string(kMaxBodyBytes + 1, 'x'))),
              FailsAs(ErrorKind::kTooLarge, "4MiB"));
  EXPECT_THAT(refusal({.topic = "\xff"}), FailsAs(ErrorKind::kInvalidArgument, "UTF-8"));
  EXPECT_THAT(refusal({.topic = "t", .tag = "\xc0\x80"}),
              FailsAs(ErrorKind::kInvalidArgument, "UTF-8"));
  EXPECT_THAT(refusal({.topic = "t", .keys = {"\x80"}}),
              FailsAs(ErrorKind::kInvalidArgument, "UTF-8"));
  EXPECT_THAT(refusal({.topic = "t", .properties = {{"k", "\xed\xa0\x80"}}}),
              FailsAs(ErrorKind::kInvalidArgument, "UTF-8"));
  EXPECT_THAT(refusal({.topic = "t", .tag = std::string(40'000, 't')}),
              FailsAs(ErrorKind::kTooLarge, "32KiB"));
  EXPECT_THAT(producer.SendBatch({}), FailsAs(ErrorKind::kInvalidArgument, "1 to 1024"));
  EXPECT_THAT(producer.SendBatch(std::vector(3, Order(std::string(kMaxBodyBytes, 'x')))),
              FailsAs(ErrorKind::kTooLarge, "8MiB"));
  EXPECT_THAT(producer.Commit("\xff"), FailsAs(ErrorKind::kInvalidArgument, "UTF-8"));
  EXPECT_THAT(producer.Send({.topic = "no spaces"}), FailsAs(ErrorKind::kInvalidArgument, ""));
  ASSERT_THAT(producer.Send(Order("after")), Succeeds());

  ASSERT_THAT(producer.Close(), Succeeds());
  EXPECT_THAT(results.values(), ElementsAre(Succeeds()));
  EXPECT_THAT(Bodies(), ElementsAre("before", "after"));
  EXPECT_EQ(proxy.connections(), 1);
}

TEST_F(SendTest, CloseFinishesWhatWasQueuedInOrder) {
  Collected<absl::StatusOr<Sent>> results;
  Producer producer = NewProducer();
  std::vector<std::string> expected;
  for (int i = 0; i < 3000; ++i) {
    expected.push_back(std::to_string(i) + std::string(1000, '.'));
    ASSERT_THAT(producer.SendAsync(Order(expected.back()), results.Sink()), Succeeds());
  }
  ASSERT_THAT(producer.Close(kPatience), Succeeds());
  EXPECT_EQ(results.size(), expected.size());
  EXPECT_THAT(results.values(), Each(Succeeds()));
  EXPECT_TRUE(Bodies() == expected);
  EXPECT_THAT(producer.Send(Order("late")), FailsAs(ErrorKind::kClosed, "closed"));
  EXPECT_THAT(producer.Close(), Succeeds());
}

TEST_F(SendTest, ThreadsShareAProducerThroughATinyBuffer) {
  Producer producer = NewProducer({.max_buffered_requests = 2});
  Collected<std::string> sent;
  std::vector<std::jthread> threads(8);
  for (std::size_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::jthread([&, t] {
      for (int i = 0; i < 25; ++i) {
        const std::string body = std::to_string(t) + "/" + std::to_string(i);
        EXPECT_THAT(producer.Send(Order(body)), Succeeds());
        sent.Add(body);
      }
    });
  }
  threads.clear();
  EXPECT_THAT(Bodies(), UnorderedElementsAreArray(sent.values()));
}

TEST_F(SendTest, AFullBufferRefusesSendsAndStillTakesDecisions) {
  Collected<absl::StatusOr<Sent>> sent;
  Collected<absl::StatusOr<Decided>> decided;
  Producer producer = NewProducer(
      {.brokers = {proxy.address()}, .max_buffered_requests = 2, .max_buffered_bytes = 100});
  Prepared half = producer.Prepare(Order("half")).value();
  proxy.HoldReplies();

  ASSERT_THAT(producer.SendAsync(Order(std::string(90, 'a')), sent.Sink()), Succeeds());
  EXPECT_THAT(producer.SendAsync(Order(std::string(11, 'b')), sent.Sink()),
              FailsAs(ErrorKind::kBufferFull, "max_buffered_bytes"));
  ASSERT_THAT(producer.SendAsync(Order("c"), sent.Sink()), Succeeds());
  EXPECT_TRUE(IsNeverSent(producer.SendAsync(Order("d"), sent.Sink())));

  ASSERT_THAT(half.CommitAsync(decided.Sink()), Succeeds());
  EXPECT_TRUE(WaitForState(half.id(), v1::TRANSACTION_STATE_COMMITTED));
  proxy.Heal();
  EXPECT_THAT(producer.Send(Order(std::string(1000, 'e'))), Succeeds());
  EXPECT_THAT(Bodies(), SizeIs(4));
}

TEST_F(SendTest, BlockingInACallbackIsAnErrorRatherThanADeadlock) {
  Collected<absl::Status> results;
  Producer producer = NewProducer();
  const auto misbehave = [&](const absl::StatusOr<Sent>&) {
    results.Add(producer.Send(Order("never")).status());
    results.Add(producer.Close());
  };
  ASSERT_THAT(producer.SendAsync(Order("first"), misbehave), Succeeds());
  ASSERT_TRUE(results.WaitFor(2));
  EXPECT_THAT(results.values(), Each(FailsAs(ErrorKind::kWouldDeadlock, "another thread")));
  EXPECT_THAT(producer.Send(Order("second")), Succeeds());
  EXPECT_THAT(Bodies(), ElementsAre("first", "second"));
}

TEST_F(SendTest, AProducerCanBeDestroyedInItsOwnCallback) {
  Collected<absl::StatusOr<Sent>> results;
  Gate queued;
  std::optional<Producer> producer = NewProducer();
  const auto destroy = [&](absl::StatusOr<Sent> sent) {
    queued.Pass();
    producer.reset();
    results.Add(std::move(sent));
  };
  ASSERT_THAT(producer->SendAsync(Order("a"), destroy), Succeeds());
  ASSERT_THAT(producer->SendAsync(Order("b"), results.Sink()), Succeeds());
  queued.Open();
  ASSERT_TRUE(results.WaitFor(2));
  EXPECT_THAT(results.values(), Each(Succeeds()));
  EXPECT_THAT(Bodies(), ElementsAre("a", "b"));
}

TEST_F(SendTest, AMissingTopicIsNamedWhenTheBrokerCreatesNone) {
  ASSERT_EQ(broker.Stop(), 0);
  broker.Start({"--no-auto-create"});
  EXPECT_THAT(NewProducer().Send(Order("a")), FailsAs(ErrorKind::kTopicNotFound, "orders"));
  EXPECT_THAT(Bodies(), IsEmpty());
}

}  // namespace
}  // namespace escrow::testing
