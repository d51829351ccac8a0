#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class RedriveTest : public BrokerTest {
 protected:
  void SendKeyed(const std::string& body) {
    Call("send { messages { topic: 't' body: '$0' ordering_key: 'k' } }", body);
  }
  void Reject(const v1::Delivery& delivery) {
    Call("nack { receipts: '$0' dead_letter: true }", delivery.receipt());
  }
  void RejectAll(const std::string& topic = "t") {
    for (auto batch = Pull("g", topic); !batch.empty(); batch = Pull("g", topic)) {
      for (const v1::Delivery& delivery : batch) Reject(delivery);
    }
  }
  v1::RedriveResponse Redrive(const std::string& offsets) {
    const v1::Reply reply = Call("redrive { group: 'g' offsets: [$0] }", offsets);
    EXPECT_THAT(reply, IsAccepted());
    return reply.redrive();
  }
  void Seek(const std::string& to = "") {
    EXPECT_THAT(Call("seek_group { group: 'g' topic: 't' to { $0 } }", to), IsAccepted());
  }
};

TEST_F(RedriveTest, ALetterWhoseOriginalHasExpiredReturnsAfterASeek) {
  for (const char* body : {"held", "dead"}) Send(body);
  Reject(Pull().at(1));
  OutliveTheLog();
  Seek();
  EXPECT_EQ(Redrive("0").count(), 1);
  EXPECT_THAT(Drain(), ::testing::UnorderedElementsAre("held", "dead"));
}

TEST_F(RedriveTest, AMessageThatDiedTwiceReturnsOnceAndFreesItsKey) {
  SendKeyed("first");
  RejectAll();
  Seek();
  RejectAll();
  EXPECT_EQ(Redrive("0, 1").count(), 2);
  SendKeyed("second");
  EXPECT_THAT(Drain(), ElementsAre("first", "second"));
}

TEST_F(RedriveTest, LettersOfOneKeyGoOneAtATimeAndAheadOfItsQueue) {
  for (const char* body : {"1", "2", "3"}) SendKeyed(body);
  RejectAll();
  OutliveTheLog();
  for (const char* body : {"4", "5"}) SendKeyed(body);
  const v1::Delivery fourth = Pull().at(0);
  Redrive("0, 1, 2");
  EXPECT_THAT(Pull(), IsEmpty());
  Ack(fourth);
  Restart();
  for (const char* body : {"1", "2", "3", "5"}) {
    const std::vector<v1::Delivery> batch = Pull();
    ASSERT_THAT(BodiesOf(batch), ElementsAre(body));
    Ack(batch[0]);
  }
}

TEST_F(RedriveTest, LettersGoAheadOfAMessageThatHasNotBeenDelivered) {
  for (const char* body : {"1", "2", "3", "4"}) SendKeyed(body);
  for (int i = 0; i < 2; ++i) Reject(Pull().at(0));
  Redrive("0, 1");
  OutliveTheLog();
  EXPECT_THAT(Drain(), ElementsAre("1", "2", "3", "4"));
}

TEST_F(RedriveTest, AnEarlierReceiptDoesNotTouchTheRedrivenDelivery) {
  Send("dead");
  const v1::Delivery stale = Pull().at(0);
  Reject(stale);
  Redrive("0");
  EXPECT_EQ(Pull().at(0).attempt(), stale.attempt());
  Call("nack { receipts: '$0' delay_ms: 0 }", stale.receipt());
  EXPECT_THAT(Pull(), IsEmpty());
  Ack(stale);
  Advance(30s);
  EXPECT_THAT(Drain(), ElementsAre("dead"));
}

TEST_F(RedriveTest, NoOtherGroupGetsARedrivenMessage) {
  Send("dead");
  RejectAll();
  OutliveTheLog();
  Redrive("0");
  EXPECT_THAT(Drain("new"), IsEmpty());
  EXPECT_THAT(Call("read { topic: 't' }").read().deliveries(), IsEmpty());
  const v1::Delivery again = Pull().at(0);
  EXPECT_EQ(again.offset(), 0);
  EXPECT_FALSE(again.has_dead_letter_of());
}

TEST_F(RedriveTest, ARedrivenMessageKeepsItsTimeOfRelease) {
  const std::int64_t released_at_ms = now.wall_ms;
  for (const char* body : {"retained", "expired"}) Send(body);
  Advance(1min);
  RejectAll();
  Redrive("0");
  OutliveTheLog();
  Redrive("1");
  const auto is_as_old = ::testing::Property(&v1::Delivery::released_at_ms, released_at_ms);
  EXPECT_THAT(Pull(), ElementsAre(is_as_old, is_as_old));
}

TEST_F(RedriveTest, NeitherLettersNorRedrivenMessagesExpire) {
  Call("configure_group { group: 'g' settings { let_expire: true } }");
  Send("dead");
  RejectAll();
  OutliveTheLog();
  EXPECT_EQ(Redrive("0").count(), 1);
  OutliveTheLog();
  EXPECT_THAT(Drain(), ElementsAre("dead"));
}

TEST_F(RedriveTest, ARedrivenMessageOutlivesSeeksAndTheDeadLetterTopic) {
  Send("dead");
  RejectAll();
  Redrive("0");
  EXPECT_THAT(Call("delete_topic { name: '%DLQ%g' }"), IsAccepted());
  Seek("end: true");
  OutliveTheLog();
  EXPECT_THAT(Call("delete_group { group: 'g' }"), IsRefused(v1::Error::IN_USE, "1 messages"));
  RejectAll();
  const v1::Delivery letter = Call("read { topic: '%DLQ%g' }").read().deliveries(0);
  EXPECT_EQ(letter.dead_letter_of().ShortDebugString(), "topic: \"t\"");
  Redrive("0");
  EXPECT_THAT(Drain(), ElementsAre("dead"));
}

TEST_F(RedriveTest, LettersThatCannotReturnAreNamedAndHoldUpNoOther) {
  Send("orphan", "gone");
  RejectAll("gone");
  for (const char* body : {"rotten", "fine"}) Send(body);
  RejectAll();
  Call("delete_topic { name: 'gone' }");
  DamageText("rotten");
  const v1::RedriveResponse response = Redrive("0, 1, 2");
  EXPECT_EQ(response.count(), 1);
  ASSERT_THAT(response.refusals(), SizeIs(2));
  EXPECT_THAT(response.refusals(0), IsRefused(v1::Error::TOPIC_NOT_FOUND, "deleted"));
  EXPECT_THAT(response.refusals(1), IsRefused(v1::Error::DAMAGED, "discard"));
  EXPECT_THAT(Drain(), ElementsAre("fine"));
  EXPECT_EQ(Call("redrive { group: 'g' offsets: [0, 1] discard: true }").redrive().count(), 2);
}

TEST_F(RedriveTest, OneCallReadsABoundedAmount) {
  for (int i = 0; i < 5; ++i) Send(std::string(4 * kMiB, 'x'));
  RejectAll();
  const v1::RedriveResponse response = Redrive("0, 1, 2, 3, 4");
  ASSERT_THAT(response.refusals(), ElementsAre(IsRefused(v1::Error::RETRY_LATER, "repeat")));
  EXPECT_EQ(Redrive("4").count(), 1);
}

TEST_F(RedriveTest, TheAuditTrailNamesEachMessage) {
  for (const char* body : {"a", "b"}) Send(body);
  const std::vector<v1::Delivery> batch = Pull();
  for (const v1::Delivery& delivery : batch) Reject(delivery);
  Call("redrive { group: 'g' offsets: [0, 1] discard: true }");
  const v1::AuditEntry entry = Call("list_audit {}").list_audit().entries(0);
  EXPECT_EQ(entry.count(), 2);
  EXPECT_EQ(entry.targets(1),
            "g letter 1 (message " + batch[1].stored().transaction_id() + ", offset 1 of t)");
}

}  // namespace
}  // namespace escrow::testing
