#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <future>

#include "escrow/testing.h"
#include "tests/sdk/matchers.h"

namespace escrow::testing {
namespace {

using std::chrono_literals::operator""h;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class TestKitTest : public ::testing::Test {
 protected:
  absl::StatusOr<Decided> Place() {
    return producer.SendInTransaction({.topic = "orders", .body = "teapot"},
                                      [&](const std::string& id) {
                                        placed = id;
                                        return Commit();
                                      });
  }

  InProcessBroker broker;
  std::string placed;
  std::atomic<int> checks = 0;
  std::atomic<bool> database_is_up = true;
  Producer producer = broker.NewProducer({.group = "shop", .on_check = [this](const Check& check) {
                                            ++checks;
                                            if (!database_is_up) return Unknown("no database");
                                            return check.id == placed ? Commit() : Rollback();
                                          }});
};

TEST_F(TestKitTest, ALostCommitIsSettledByTheCheckBackAtItsTime) {
  broker.DropRequest(Call::kDecide);
  EXPECT_THAT(Place(), FailsAs(ErrorKind::kOutcomeUnknown, ""));
  broker.Advance(5999ms);
  EXPECT_THAT(broker.Undecided(), ElementsAre(placed));
  EXPECT_THAT(broker.Messages("orders"), IsEmpty());
  broker.Advance(1ms);
  EXPECT_EQ(broker.StateOf(placed), TransactionState::kCommitted);
  ASSERT_THAT(broker.Messages("orders"), SizeIs(1));
  EXPECT_EQ(broker.Messages("orders")[0].body, "teapot");
}

TEST_F(TestKitTest, ALostReplyLeavesTheCallerInDoubtThoughItTookEffect) {
  broker.DropReply(Call::kDecide);
  EXPECT_THAT(Place(), FailsAs(ErrorKind::kOutcomeUnknown, ""));
  EXPECT_EQ(broker.StateOf(placed), TransactionState::kCommitted);
  EXPECT_THAT(Place(), Succeeds());
}

TEST_F(TestKitTest, AHalfWhoseReplyWasLostIsRolledBack) {
  broker.DropReply(Call::kPrepare);
  const std::string id = IdOf(Place().status());
  EXPECT_EQ(broker.StateOf(id), TransactionState::kPending);
  broker.Advance(6s);
  EXPECT_EQ(broker.StateOf(id), TransactionState::kRolledBack);
  EXPECT_EQ(broker.StateOf("no such id"), TransactionState::kNotFound);
}

TEST_F(TestKitTest, AnHourOfOutageParksAndItsEndSettles) {
  database_is_up = false;
  broker.DropRequest(Call::kDecide);
  Place().IgnoreError();
  broker.Advance(1h);
  EXPECT_EQ(broker.StateOf(placed), TransactionState::kParked);
  EXPECT_GT(checks, 15);
  database_is_up = true;
  broker.Advance(20s);
  EXPECT_EQ(broker.StateOf(placed), TransactionState::kCommitted);
}

TEST_F(TestKitTest, CodeThatConnectsByItselfGetsADelayedMessageAndItsRedelivery) {
  Consumer consumer =
      Consumer::Connect(
          {.brokers = {"localhost:1"}, .group = "billing", .connection = broker.connection()})
          .value();
  ASSERT_THAT(producer.Send({.topic = "orders", .deliver_at = broker.now() + 1h}), Succeeds());
  EXPECT_THAT(consumer.Pull("orders", {.wait = 0s})->deliveries, IsEmpty());
  broker.Advance(1h);
  const Pulled first = consumer.Pull("orders", {.wait = 0s}).value();
  ASSERT_THAT(first.deliveries, SizeIs(1));
  broker.DropRequest(Call::kAck);
  EXPECT_THAT(consumer.Ack(first.deliveries[0].receipt()), FailsAs(ErrorKind::kOutcomeUnknown, ""));

  std::promise<std::uint32_t> attempt;
  std::future<std::uint32_t> handled = attempt.get_future();
  auto subscription = consumer.Subscribe("orders", {}, [&](const Delivery& order) {
    attempt.set_value(order.attempt());
    return Ack();
  });
  broker.Advance(30s);
  EXPECT_EQ(handled.get(), 2);
}

}  // namespace
}  // namespace escrow::testing
