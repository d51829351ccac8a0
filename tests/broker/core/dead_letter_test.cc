#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class DeadLetterTest : public BrokerTest {
 protected:
  void Configure(const std::string& settings) {
    EXPECT_THAT(Call("configure_group { group: 'g' settings { $0 } }", settings), IsAccepted());
  }
  void Nack(const v1::Delivery& delivery, const std::string& how = "") {
    EXPECT_THAT(Call("nack { receipts: '$0' $1 }", delivery.receipt(), how), IsAccepted());
  }
  void Bury(std::initializer_list<const char*> bodies) {
    for (const char* body : bodies) Send(body);
    for (const v1::Delivery& delivery : Pull()) Nack(delivery, "dead_letter: true");
  }
  v1::ReadResponse DeadLetters() { return Call("read { topic: '%DLQ%g' owed_to: 'g' }").read(); }
};

TEST_F(DeadLetterTest, TheGroupsBackOffIsFollowedAndItsLastAttemptEndsInADeadLetter) {
  Configure("max_attempts: 3 back_off { delays_ms: [100, 700] }");
  Send("poison");
  for (const core::Millis wait : {100ms, 700ms}) {
    Nack(Pull().at(0));
    Advance(wait - 1ms);
    EXPECT_THAT(Pull(), IsEmpty());
    Advance(1ms);
  }
  Nack(Pull().at(0));
  const v1::ReadResponse dead = DeadLetters();
  ASSERT_THAT(BodiesOf(dead.deliveries()), ElementsAre("poison"));
  EXPECT_EQ(dead.deliveries(0).dead_letter_of().topic(), "t");
  Advance(1h);
  EXPECT_THAT(Pull(), IsEmpty());
}

TEST_F(DeadLetterTest, LeasesThatRunOutCountAndFreeTheirKey) {
  Configure("max_attempts: 2");
  Call(
      "send { messages { topic: 't' body: 'crash' ordering_key: 'k' } "
      "messages { topic: 't' body: 'next' ordering_key: 'k' } }");
  for (int attempt = 1; attempt <= 2; ++attempt) {
    EXPECT_THAT(BodiesOf(Pull()), ElementsAre("crash"));
    Advance(30s);
  }
  EXPECT_THAT(Drain(), ElementsAre("next"));
  EXPECT_THAT(Drain("watcher", "%DLQ%g"), ElementsAre("crash"));
}

TEST_F(DeadLetterTest, WhatWasNeverHandledCostsNoAttempt) {
  Configure("max_attempts: 1");
  Send("prefetched");
  for (int i = 0; i < 3; ++i) Nack(Pull().at(0), "untried: true");
  OutliveTheLog();
  EXPECT_THAT(Drain(), ElementsAre("prefetched"));
}

TEST_F(DeadLetterTest, ZeroAttemptsMeansNoLimit) {
  Configure("max_attempts: 0 back_off { delays_ms: 0 }");
  Send("stubborn");
  for (int i = 0; i < 30; ++i) Nack(Pull().at(0));
  EXPECT_EQ(Pull().at(0).attempt(), 31);
}

TEST_F(DeadLetterTest, DeadLettersOutliveRetentionAndReturnToTheirGroupAlone) {
  Bury({"a", "b", "c"});
  EXPECT_THAT(Drain("other"), SizeIs(3));
  OutliveTheLog();
  EXPECT_EQ(Call("redrive { group: 'g' offsets: [1, 1, 7] }").redrive().count(), 1);
  EXPECT_EQ(Call("redrive { group: 'g' offsets: 1 }").redrive().count(), 0);
  OutliveTheLog();
  EXPECT_THAT(BodiesOf(DeadLetters().deliveries()), ElementsAre("a", "c"));
  const std::vector<v1::Delivery> again = Pull();
  ASSERT_THAT(BodiesOf(again), ElementsAre("b"));
  EXPECT_EQ(again[0].attempt(), 1);
  EXPECT_EQ(again[0].offset(), 1);
  EXPECT_THAT(Drain("other"), IsEmpty());
}

TEST_F(DeadLetterTest, ADiscardedLetterIsGoneForGood) {
  Bury({"a", "b"});
  Call("redrive { group: 'g' offsets: 0 discard: true }");
  Call("redrive { group: 'g' offsets: [0, 1] }");
  Restart();
  EXPECT_THAT(DeadLetters().deliveries(), IsEmpty());
  EXPECT_THAT(Drain(), ElementsAre("b"));
}

TEST_F(DeadLetterTest, BadRequestsAreRefused) {
  EXPECT_THAT(Call("pull { group: 'g' topic: '%DLQ%g' filter { tags: 'a' } }"),
              IsRefused(v1::Error::INVALID_FILTER, "discard"));
  EXPECT_THAT(Call("send { messages { topic: '%DLQ%g' } }"),
              IsRefused(v1::Error::INVALID_ARGUMENT, "reserved"));
  EXPECT_THAT(Call("redrive { group: 'g' offsets: 0 }"),
              IsRefused(v1::Error::GROUP_NOT_FOUND, "never"));
  EXPECT_THAT(Call("configure_group { group: 'g' settings { back_off { delays_ms: 99999999 } } }"),
              IsRefused(v1::Error::INVALID_ARGUMENT, "12h"));
}

}  // namespace
}  // namespace escrow::testing
