#include <algorithm>
#include <future>
#include <optional>
#include <set>
#include <stdexcept>

#include "tests/sdk/fixture.h"

namespace escrow::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class SubscribeTest : public SdkTest {
 protected:
  // Sends "0", "1" and so on.
  void SendOrders(int count) {
    std::vector<Message> batch;
    for (int i = 0; i < count; ++i) {
      batch.push_back(Order(std::to_string(i)));
      if (batch.size() < 1000 && i + 1 < count) continue;
      ASSERT_THAT(producer.SendBatch(std::exchange(batch, {})), Succeeds());
    }
  }
  Handler Collect() {
    return [this](const Delivery& delivery) {
      handled.Add(delivery.body());
      return Ack();
    };
  }
  Handler HoldAtGate() {
    return [this](const Delivery&) {
      gate.Pass();
      return Ack();
    };
  }
  [[nodiscard]] bool WaitUntilAllAcked() {
    return WaitUntil([this] { return Billing().lag() == 0; });
  }

  Gate gate;
  Collected<std::string> handled;
  Collected<absl::Status> errors;
  Producer producer = NewProducer();
  Consumer consumer = NewConsumer({.brokers = {proxy.address()}});
};

TEST_F(SubscribeTest, CompetingSubscriptionsHandleEachMessageOnce) {
  Consumer rival = NewConsumer();
  Subscription ours = consumer.Subscribe("orders", {.concurrency = 8}, Collect()).value();
  Subscription theirs = rival.Subscribe("orders", {}, Collect()).value();
  SendOrders(5000);
  ASSERT_TRUE(WaitUntilAllAcked());
  EXPECT_THAT(ours.Close(), Succeeds());
  EXPECT_THAT(theirs.Close(), Succeeds());
  const std::vector<std::string> bodies = handled.values();
  EXPECT_THAT(bodies, SizeIs(5000));
  EXPECT_THAT(std::set(bodies.begin(), bodies.end()), SizeIs(5000));
}

TEST_F(SubscribeTest, SlowHandlersRunSideBySideAndLeaveTheRestToOthers) {
  SendOrders(100);
  const auto subscription = consumer.Subscribe("orders", {.concurrency = 4}, HoldAtGate());
  ASSERT_TRUE(gate.WaitForArrivals(4));
  EXPECT_THAT(NewConsumer().Pull("orders", {.max_messages = 100}).value().deliveries, SizeIs(96));
  EXPECT_EQ(gate.arrivals(), 4);
  gate.Open();
}

TEST_F(SubscribeTest, ARetryOrAnExceptionBringsTheMessageBack) {
  Collected<std::uint32_t> attempts;
  const auto handler = [&](const Delivery& delivery) {
    attempts.Add(delivery.attempt());
    if (delivery.attempt() == 1) throw std::runtime_error("no invoice");
    return delivery.attempt() == 2 ? Retry(-1ms) : Ack();
  };
  SendOrders(1);
  Subscription subscription =
      consumer.Subscribe("orders", {.on_error = errors.Sink()}, handler).value();
  ASSERT_TRUE(WaitUntilAllAcked());
  ASSERT_THAT(subscription.Close(), Succeeds());
  EXPECT_THAT(attempts.values(), ElementsAre(1, 2, 3));
  EXPECT_THAT(errors.values(), ElementsAre(FailsAs(ErrorKind::kOther, "no invoice")));
}

TEST_F(SubscribeTest, ALeaseIsRenewedWhileItsHandlerRuns) {
  SendOrders(1);
  Subscription subscription = consumer.Subscribe("orders", {.lease = 3s}, HoldAtGate()).value();
  ASSERT_TRUE(gate.WaitForArrivals(1));
  // The first renewal lasts until 4 s, and each may be 2 s late.
  EXPECT_THAT(NewConsumer().Pull("orders", {.wait = 4500ms}).value().deliveries, IsEmpty());
  gate.Open();
  EXPECT_THAT(subscription.Close(), Succeeds());
  EXPECT_EQ(Billing().lag(), 0);
}

TEST_F(SubscribeTest, ALeaseLostWhileCutOffIsReported) {
  SendOrders(1);
  const auto subscription =
      consumer.Subscribe("orders", {.lease = 300ms, .on_error = errors.Sink()}, HoldAtGate());
  ASSERT_TRUE(gate.WaitForArrivals(1));
  proxy.HoldRequests();
  EXPECT_THAT(NewConsumer().Pull("orders").value().deliveries, SizeIs(1));
  proxy.Heal();
  EXPECT_TRUE(errors.WaitFor(1));
  gate.Open();
  EXPECT_THAT(errors.values(), Each(FailsAs(ErrorKind::kLeaseLost, "")));
}

TEST_F(SubscribeTest, CloseGivesBackWhatWaitsAndFinishesWhatRuns) {
  SendOrders(200);
  // Quick work makes the subscription fetch ahead; then it sticks.
  const auto handler = [&](const Delivery& delivery) {
    if (delivery.offset() == 100) gate.Pass();
    handled.Add(delivery.body());
    return Ack();
  };
  Subscription subscription = consumer.Subscribe("orders", {.lease = 1h}, handler).value();
  ASSERT_TRUE(gate.WaitForArrivals(1));
  ASSERT_TRUE(WaitUntil([&] { return Billing().lag() == 100 && Billing().leased() > 1; }));

  auto closed = std::async(std::launch::async, [&] { return subscription.Close(kPatience); });
  EXPECT_TRUE(WaitUntil([&] { return Billing().leased() == 1 && Billing().waiting_pulls() == 0; }));
  EXPECT_EQ(closed.wait_for(0s), std::future_status::timeout);
  gate.Open();
  EXPECT_THAT(closed.get(), Succeeds());
  EXPECT_EQ(handled.size(), 101);
  EXPECT_THAT(consumer.Pull("orders", {.max_messages = 200}).value().deliveries, SizeIs(99));
}

TEST_F(SubscribeTest, CloseSaysWhenAcksWentUnconfirmed) {
  SendOrders(1);
  Subscription subscription = consumer.Subscribe("orders", {}, HoldAtGate()).value();
  ASSERT_TRUE(gate.WaitForArrivals(1));
  proxy.HoldRequests();
  gate.Open();
  EXPECT_THAT(subscription.Close(10ms), FailsAs(ErrorKind::kOutcomeUnknown, "delivered again"));
  proxy.Heal();
}

TEST_F(SubscribeTest, ClosingTheConsumerClosesItsSubscriptions) {
  Subscription subscription = consumer.Subscribe("orders", {}, Collect()).value();
  ASSERT_TRUE(WaitUntil([&] { return Billing().waiting_pulls() == 1; }));
  EXPECT_THAT(consumer.Close(kPatience), Succeeds());
  SendOrders(1);
  EXPECT_EQ(Billing().leased(), 0);
  EXPECT_THAT(subscription.Close(), Succeeds());
  EXPECT_THAT(consumer.Subscribe("orders", {}, Collect()), FailsAs(ErrorKind::kClosed, "closed"));
}

TEST_F(SubscribeTest, AHandlerCannotCloseItselfButMayDropItsSubscription) {
  std::optional<Subscription> subscription;
  const auto handler = [&](const Delivery&) {
    gate.Pass();
    errors.Add(subscription->Close());
    errors.Add(consumer.Close());
    subscription.reset();
    return Ack();
  };
  subscription = consumer.Subscribe("orders", {}, handler).value();
  gate.Open();
  SendOrders(1);
  ASSERT_TRUE(WaitUntil([&] { return Billing().lag() == 0 && Billing().waiting_pulls() == 0; }));
  EXPECT_THAT(errors.values(), SizeIs(2));
  EXPECT_THAT(errors.values(), Each(FailsAs(ErrorKind::kWouldDeadlock, "another thread")));
}

TEST_F(SubscribeTest, StartingAtTheEndSkipsOnlyWhatCameBefore) {
  SendOrders(3);
  const auto subscription = consumer.Subscribe("orders", {.start = Start::End()}, Collect());
  ASSERT_THAT(producer.Send(Order("new")), Succeeds());
  ASSERT_TRUE(WaitUntilAllAcked());
  EXPECT_THAT(handled.values(), ElementsAre("new"));
}

TEST_F(SubscribeTest, MistakesAreRefusedAtOnce) {
  EXPECT_THAT(consumer.Subscribe("no spaces", {}, Collect()),
              FailsAs(ErrorKind::kInvalidArgument, "no spaces"));
  EXPECT_THAT(consumer.Subscribe("orders", {.concurrency = 0}, Collect()),
              FailsAs(ErrorKind::kInvalidArgument, "concurrency"));
  EXPECT_THAT(consumer.Subscribe("orders", {}, nullptr),
              FailsAs(ErrorKind::kInvalidArgument, "handler"));
}

TEST_F(SubscribeTest, NothingIsLostWhenTheBrokerIsKilledMidway) {
  SendOrders(3000);
  const auto handler = [&](const Delivery& delivery) {
    if (delivery.offset() == 1500) gate.Pass();
    handled.Add(delivery.body());
    return Ack();
  };
  const auto subscription = consumer.Subscribe(
      "orders", {.concurrency = 4, .lease = 1s, .max_prefetch = 16, .on_error = errors.Sink()},
      handler);
  ASSERT_TRUE(gate.WaitForArrivals(1));
  broker.Kill();
  gate.Open();
  broker.Start();
  ASSERT_TRUE(WaitUntilAllAcked());
  const std::vector<std::string> bodies = handled.values();
  EXPECT_THAT(std::set(bodies.begin(), bodies.end()), SizeIs(3000));
}

}  // namespace
}  // namespace escrow::testing
