// Messages that crash their consumers.
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class PoisonTest : public BrokerTest {
 protected:
  void LimitAttempts(int attempts) {
    Call("configure_group { group: 'g' settings { max_attempts: $0 } }", attempts);
  }
  void SendBatchWithPoison() {
    for (int i = 0; i < 21; ++i) Send(i == 7 ? "poison" : "healthy");
  }
  std::vector<std::string> DeadBodies() {
    return BodiesOf(Call("read { topic: '%DLQ%g' owed_to: 'g' }").read().deliveries());
  }
  std::vector<v1::Delivery> PullAs(SessionId consumer, const std::string& topic = "t") {
    const v1::PullResponse pulled = Call(consumer, "pull { group: 'g' topic: '$0' }", topic).pull();
    return {pulled.deliveries().begin(), pulled.deliveries().end()};
  }
  std::vector<v1::Delivery> FetchAhead(SessionId consumer) {
    std::vector<v1::Delivery> held;
    for (const char* topic : {"t", "u"}) {
      for (auto batch = PullAs(consumer, topic); !batch.empty(); batch = PullAs(consumer, topic)) {
        held.insert(held.end(), batch.begin(), batch.end());
      }
    }
    return held;
  }

  // Consumers that fetch all that they can get, and die if that includes the poison.
  int ConsumeAll(const std::function<void(const std::vector<v1::Delivery>&)>& crash) {
    int handled = 0;
    for (int round = 0; round < 200; ++round) {
      const SessionId consumer = Connect();
      const std::vector<v1::Delivery> held = FetchAhead(consumer);
      Disconnect(consumer);
      if (std::ranges::count(BodiesOf(held), "poison") > 0) {
        crash(held);
        continue;
      }
      for (const v1::Delivery& delivery : held) Ack(delivery);
      handled += static_cast<int>(held.size());
    }
    return handled;
  }
  // Gives how many messages it had.
  std::size_t PullAndCrash() {
    const SessionId consumer = Connect();
    const std::size_t count = PullAs(consumer).size();
    Disconnect(consumer);
    Advance(30s);
    return count;
  }
};

class PoisonAttemptsTest : public PoisonTest, public ::testing::WithParamInterface<int> {};

TEST_P(PoisonAttemptsTest, OnlyThePoisonOfABatchBecomesADeadLetter) {
  LimitAttempts(GetParam());
  SendBatchWithPoison();
  EXPECT_EQ(ConsumeAll([&](const auto& /*held*/) { Advance(30s); }), 20);
  EXPECT_THAT(DeadBodies(), ElementsAre("poison"));
}

TEST_P(PoisonAttemptsTest, TheSameHoldsIfEachCrashRollsATransactionBack) {
  LimitAttempts(GetParam());
  SendBatchWithPoison();
  Producer producer = Register("shop");
  const auto roll_back = [&](const std::vector<v1::Delivery>& held) {
    std::string receipts;
    for (const v1::Delivery& delivery : held) receipts += " receipts: '" + delivery.receipt() + "'";
    const std::string id = producer.NextId();
    EXPECT_THAT(Call("stage { id: '$0' $1 }", id, receipts), IsAccepted());
    Rollback(id);
  };
  EXPECT_EQ(ConsumeAll(roll_back), 20);
  EXPECT_THAT(DeadBodies(), ElementsAre("poison"));
}

TEST_P(PoisonAttemptsTest, TheGroupsOtherTopicsAreSparedToo) {
  LimitAttempts(GetParam());
  Send("poison", "t");
  Send("healthy", "u");
  EXPECT_EQ(ConsumeAll([&](const auto& /*held*/) { Advance(30s); }), 1);
  EXPECT_THAT(DeadBodies(), ElementsAre("poison"));
}

TEST_P(PoisonAttemptsTest, AConsumerThatLivesAndDropsEachBadBatchSparesTheOthersToo) {
  LimitAttempts(GetParam());
  SendBatchWithPoison();
  std::size_t handled = 0;
  for (int round = 0; round < 100; ++round) {
    const std::vector<v1::Delivery> batch = Pull();
    if (batch.empty()) Advance(30s);
    if (std::ranges::count(BodiesOf(batch), "poison") > 0) continue;
    for (const v1::Delivery& delivery : batch) Ack(delivery);
    handled += batch.size();
  }
  EXPECT_EQ(handled, 20);
  EXPECT_THAT(DeadBodies(), ElementsAre("poison"));
}

TEST_F(PoisonTest, MessagesThatALiveConsumerLeavesUnacknowledgedWaitForNoOther) {
  LimitAttempts(4);
  for (int i = 0; i < 30; ++i) Send("failing");
  for (int attempt = 1; attempt <= 4; ++attempt) {
    EXPECT_THAT(FetchAhead(admin), SizeIs(30));
    Advance(30s);
  }
  EXPECT_THAT(Pull(), IsEmpty());
  EXPECT_THAT(DeadBodies(), SizeIs(30));
}

INSTANTIATE_TEST_SUITE_P(Attempts, PoisonAttemptsTest, ::testing::Values(1, 2, 3, 17));

TEST_F(PoisonTest, ABatchComesAgainWholeOnceAndThenSingly) {
  SendBatchWithPoison();
  for (int crash = 0; crash < 2; ++crash) EXPECT_EQ(PullAndCrash(), 21);
  EXPECT_THAT(Pull(), SizeIs(1));
  Send("new");
  EXPECT_THAT(BodiesOf(Pull()), ElementsAre("new"));

  // A suspect that nobody settles holds up the next for a second only.
  const std::uint64_t waiting = Post(admin, "pull { group: 'g' topic: 't' wait_ms: 9000 }");
  Advance(999ms);
  EXPECT_FALSE(replies.contains(waiting));
  Advance(1ms);
  EXPECT_THAT(replies[waiting].pull().deliveries(), SizeIs(1));
}

TEST_F(PoisonTest, ANackClearsSuspicion) {
  for (const char* body : {"a", "b"}) Send(body);
  for (int crash = 0; crash < 2; ++crash) PullAndCrash();
  OutliveTheLog();
  EXPECT_THAT(Pull(), SizeIs(1));
  Advance(30s);
  for (int i = 0; i < 2; ++i) Call("nack { receipts: '$0' delay_ms: 5 }", Pull().at(0).receipt());
  Advance(5ms);
  EXPECT_THAT(Pull(), SizeIs(2));
}

TEST_F(PoisonTest, AFailedLastAttemptMakesADeadLetterWithoutAnotherPull) {
  LimitAttempts(1);
  Send("crashed");
  Pull();
  Restart();
  Advance(30s);
  EXPECT_THAT(DeadBodies(), ElementsAre("crashed"));

  Send("delayed");
  Call("nack { receipts: '$0' delay_ms: 500 }", Pull().at(0).receipt());
  Advance(500ms);
  EXPECT_THAT(DeadBodies(), ElementsAre("crashed", "delayed"));
}

TEST_F(PoisonTest, ALateRenewalStillKeepsTheMessage) {
  Send("slow");
  const v1::Delivery slow = Pull().at(0);
  Advance(31s);
  Call("extend { receipts: '$0' }", slow.receipt());
  EXPECT_THAT(Pull(), IsEmpty());
  Ack(slow);
}

}  // namespace
}  // namespace escrow::testing
