#include <filesystem>
#include <fstream>
#include <future>

#include "tests/sdk/fixture.h"

namespace escrow::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

std::vector<std::string> BodiesOf(const std::vector<Delivery>& deliveries) {
  std::vector<std::string> bodies;
  bodies.reserve(deliveries.size());
  for (const Delivery& delivery : deliveries) bodies.push_back(delivery.body());
  return bodies;
}

class PullTest : public SdkTest {
 protected:
  Delivery PullOne(PullOptions options = {}) {
    options.max_messages = 1;
    return consumer.Pull("orders", options).value().deliveries.at(0);
  }
  bool NothingToPull() { return consumer.Pull("orders", {.wait = 0ms}).value().deliveries.empty(); }

  // Changes a byte of `text` where the broker's log holds it.
  void Damage(const std::string& text) {
    for (const auto& file : std::filesystem::directory_iterator(broker.data_dir() / "log")) {
      const std::size_t at = ReadFile(file.path()).find(text);
      if (at == std::string::npos) continue;
      std::fstream(file.path()).seekp(static_cast<std::streamoff>(at)).put('#');
      return;
    }
    FAIL() << "the log does not hold " << text;
  }

  Producer producer = NewProducer();
  Consumer consumer = NewConsumer();
};

TEST_F(PullTest, AnAcknowledgedMessageNeverReturns) {
  ASSERT_THAT(producer.SendBatch({Order("a"), Order("b")}), Succeeds());
  const Delivery first = PullOne({.lease = 100ms});
  EXPECT_EQ(first.attempt(), 1);
  ASSERT_THAT(consumer.Ack(first.receipt()), Succeeds());
  broker.Kill();
  broker.Start();
  EXPECT_THAT(consumer.Ack(first.receipt()), Succeeds());
  EXPECT_EQ(PullOne().body(), "b");
  EXPECT_EQ(Billing().lag(), 1);
}

TEST_F(PullTest, AWaitingPullGetsTheNextMessageEvenAcrossARestart) {
  auto pulled = std::async(std::launch::async, [&] { return PullOne({.wait = kPatience}); });
  ASSERT_TRUE(WaitUntil([&] { return Billing().waiting_pulls() == 1; }));
  broker.Kill();
  broker.Start();
  ASSERT_THAT(producer.Send(Order("a")), Succeeds());
  EXPECT_EQ(pulled.get().body(), "a");
}

TEST_F(PullTest, CloseEndsAWaitingPull) {
  auto pulled =
      std::async(std::launch::async, [&] { return consumer.Pull("orders", {.wait = 5min}); });
  ASSERT_TRUE(WaitUntil([&] { return Billing().waiting_pulls() == 1; }));
  EXPECT_THAT(consumer.Close(kPatience), Succeeds());
  EXPECT_THAT(pulled.get().value().deliveries, IsEmpty());
  EXPECT_THAT(consumer.Pull("orders"), FailsAs(ErrorKind::kClosed, "closed"));
}

TEST_F(PullTest, ANackBringsAMessageBackAfterItsDelay) {
  ASSERT_THAT(producer.Send(Order("a")), Succeeds());
  ASSERT_THAT(consumer.Nack(PullOne().receipt(), 50ms), Succeeds());
  const Delivery again = PullOne();
  EXPECT_EQ(again.attempt(), 2);
  ASSERT_THAT(consumer.Nack(again.receipt(), 1h), Succeeds());
  EXPECT_TRUE(NothingToPull());
  EXPECT_EQ(Billing().retrying(), 1);
}

TEST_F(PullTest, ALostLeaseIsRefusedAndTheOtherReceiptsStillCount) {
  ASSERT_THAT(producer.SendBatch({Order("a"), Order("b")}), Succeeds());
  const Delivery kept = PullOne();
  const Delivery lost = PullOne();
  ASSERT_THAT(consumer.Extend(lost.receipt(), 1ms), Succeeds());
  EXPECT_EQ(PullOne().id(), lost.id());

  EXPECT_THAT(consumer.Ack(std::vector{kept.receipt(), lost.receipt()}),
              FailsAs(ErrorKind::kLeaseLost, "index 1"));
  EXPECT_THAT(consumer.Extend(lost.receipt(), 1s), FailsAs(ErrorKind::kLeaseLost, ""));
  EXPECT_EQ(Billing().lag(), 1);
}

TEST_F(PullTest, BadArgumentsAreNamed) {
  const auto invalid = [](const char* text) { return FailsAs(ErrorKind::kInvalidArgument, text); };
  EXPECT_THAT(consumer.Pull("orders", {.max_messages = 5000}), invalid("max_messages"));
  EXPECT_THAT(consumer.Pull("orders", {.wait = -1ms}), invalid("wait"));
  EXPECT_THAT(consumer.Pull("orders", {.lease = 13h}), invalid("lease"));
  EXPECT_THAT(consumer.Pull("RMQ_SYS_TRANS_HALF_TOPIC"), invalid("RMQ_SYS_"));
  EXPECT_THAT(consumer.Ack(Receipt{"\xff"}), invalid("UTF-8"));
  EXPECT_THAT(consumer.Ack(Receipt{"made up"}), invalid("receipt"));
  EXPECT_THAT(Consumer::Connect({.brokers = {broker.address()}}).value().Pull("orders"),
              invalid("group"));
}

TEST_F(PullTest, ReplayStartsAtAnOffsetOrATimeAndMovesNoGroup) {
  ASSERT_THAT(producer.SendBatch({Order("a"), Order("b")}), Succeeds());
  const auto since = consumer.Read("orders").value().deliveries.at(1).released_at() + 1ms;
  ASSERT_TRUE(WaitUntil([&] { return std::chrono::system_clock::now() > since + 1ms; }));
  ASSERT_THAT(producer.Send(Order("c")), Succeeds());

  const Page page = consumer.Read("orders", {.start = Start::Offset(1), .max_messages = 1}).value();
  EXPECT_THAT(BodiesOf(page.deliveries), ElementsAre("b"));
  EXPECT_EQ(page.next_offset, 2);
  EXPECT_EQ(page.end_offset, 3);
  EXPECT_THAT(BodiesOf(consumer.Read("orders", {.start = Start::Time(since)}).value().deliveries),
              ElementsAre("c"));
  EXPECT_THAT(consumer.Read("orders", {.start = Start::End()}).value().deliveries, IsEmpty());
  EXPECT_EQ(PullOne().body(), "a");
}

TEST_F(PullTest, ADamagedMessageIsSurfacedByEveryWayOfReading) {
  ASSERT_THAT(producer.SendBatch({Order("sound"), Order("about to rot")}), Succeeds());
  ASSERT_THAT(producer.Send({.topic = "later"}), Succeeds());
  ASSERT_EQ(broker.Stop(), 0);
  broker.Start();
  Damage("about to rot");

  const Page page = consumer.Read("orders").value();
  EXPECT_THAT(BodiesOf(page.deliveries), ElementsAre("sound"));
  ASSERT_THAT(page.damaged, SizeIs(1));
  EXPECT_EQ(page.damaged[0].offset, 1);
  EXPECT_THAT(NewConsumer({.group = "puller"}).Pull("orders").value().damaged, SizeIs(1));

  Collected<absl::Status> errors;
  const auto ack = [](const auto&) { return Ack(); };
  Consumer unprepared = NewConsumer({.group = "unprepared"});
  const auto reporting = unprepared.Subscribe("orders", {.on_error = errors.Sink()}, ack);
  ASSERT_TRUE(errors.WaitFor(1));
  EXPECT_THAT(errors.values()[0], FailsAs(ErrorKind::kDamaged, "offset 1"));

  const auto giving_up = consumer.Subscribe("orders", {.on_damaged = ack}, ack);
  ASSERT_THAT(giving_up, Succeeds());
  EXPECT_TRUE(WaitUntil([&] { return Billing().lag() == 0; }));
}

}  // namespace
}  // namespace escrow::testing
