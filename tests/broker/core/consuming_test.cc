#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class ConsumingTest : public BrokerTest {
 protected:
  std::uint64_t LongPoll(SessionId session, int wait_ms = 60'000) {
    const auto request =
        Post(session, absl::Substitute("pull { group: 'g' topic: 't' wait_ms: $0 }", wait_ms));
    Settle();
    return request;
  }
  v1::GroupInfo Group() { return Call("list_groups { group: 'g' }").list_groups().groups(0); }
};

TEST_F(ConsumingTest, AnAcknowledgedMessageNeverReturns) {
  Send("a");
  Send("b");
  const auto deliveries = Pull();
  Restart();
  Ack(deliveries.at(1));
  Ack(deliveries.at(1));
  Restart();
  Advance(1h);
  const auto again = Pull();
  ASSERT_THAT(again, SizeIs(1));
  EXPECT_EQ(again[0].stored().message().body(), "a");
  EXPECT_EQ(again[0].attempt(), 2);
}

TEST_F(ConsumingTest, AnExpiredLeaseGoesToAWaitingConsumerAndTheOldReceiptIsRefused) {
  Send("a");
  const v1::Delivery first = Pull().at(0);
  const auto poll = LongPoll(Connect());
  Advance(29s);
  EXPECT_FALSE(replies.contains(poll));
  Advance(1s);
  EXPECT_EQ(replies.at(poll).pull().deliveries(0).attempt(), 2);
  const auto refusals = Call("ack { receipts: ['$0', 'junk'] }", first.receipt()).ack().refusals();
  ASSERT_THAT(refusals, SizeIs(2));
  EXPECT_EQ(refusals[0].error().code(), v1::Error::LEASE_LOST);
  EXPECT_EQ(refusals[1].error().code(), v1::Error::INVALID_ARGUMENT);
}

TEST_F(ConsumingTest, ExtendingKeepsAMessageAndANackDelaysIt) {
  Send("a");
  const std::string receipt = Pull().at(0).receipt();
  Call("extend { receipts: '$0' lease_ms: 120000 }", receipt);
  Advance(100s);
  EXPECT_THAT(Pull(), IsEmpty());
  EXPECT_EQ(Group().leased(), 1);
  Call("nack { receipts: '$0' delay_ms: 5000 }", receipt);
  Call("extend { receipts: '$0' }", receipt);
  Restart();
  EXPECT_EQ(Group().retrying(), 1);
  Advance(4999ms);
  EXPECT_THAT(Pull(), IsEmpty());
  Advance(1ms);
  EXPECT_THAT(Pull(), SizeIs(1));
}

TEST_F(ConsumingTest, ALongPollEndsByACommitItsTimeOrACancel) {
  Producer producer = Register("shop", 0);
  const SessionId consumer = Connect();
  const auto served = LongPoll(consumer);
  const auto timed_out = LongPoll(consumer, 1000);
  const auto cancelled = LongPoll(consumer);
  const std::string id = Prepare(producer, "a");
  EXPECT_EQ(Group().waiting_pulls(), 3);
  Commit(id);
  EXPECT_THAT(replies.at(served).pull().deliveries(), SizeIs(1));
  Advance(1s);
  EXPECT_THAT(replies.at(timed_out).pull().deliveries(), IsEmpty());
  Call(consumer, "cancel { request_id: $0 }", cancelled);
  EXPECT_TRUE(replies.at(cancelled).has_pull());
}

TEST_F(ConsumingTest, AConsumerThatLeftWhileWaitingTakesNothing) {
  const SessionId gone = Connect();
  LongPoll(gone);
  Disconnect(gone);
  Send("a");
  EXPECT_EQ(Pull().at(0).attempt(), 1);
}

TEST_F(ConsumingTest, BookkeepingIsNoLag) {
  Producer producer = Register("shop");
  Commit(Prepare(producer, "a"));
  Rollback(Prepare(producer, "b"));
  Drain();
  Restart();
  EXPECT_EQ(Group().lag(), 0);
  const auto poll = LongPoll(Connect());
  Send("c");
  EXPECT_THAT(replies.at(poll).pull().deliveries(), SizeIs(1));
  EXPECT_EQ(Group().lag(), 1);
}

TEST_F(ConsumingTest, ReadersAndNewGroupsStartByOffsetTimeOrEnd) {
  const std::int64_t began = now.wall_ms;
  for (int i = 0; i < 600; ++i) {
    Send(std::to_string(i));
    Advance(10ms);
  }
  const auto by_time =
      Call("read { topic: 't' start { released_at_ms: $0 } max_messages: 2 }", began + 2995).read();
  EXPECT_EQ(by_time.deliveries(0).stored().message().body(), "300");
  EXPECT_EQ(by_time.next_offset(), 302);
  EXPECT_EQ(by_time.end_offset(), 600);
  Call("create_group { group: 'late' topic: 't' start { end: true } }");
  Call("create_group { group: 'g' topic: 't' start { offset: 599 } }");
  Send("new");
  EXPECT_THAT(Drain("late"), ElementsAre("new"));
  EXPECT_THAT(Drain(), ElementsAre("599", "new"));
}

TEST_F(ConsumingTest, AReplyKeepsToItsBytesButAlwaysHasOneMessage) {
  for (int i = 0; i < 4; ++i) Send(std::string(1000, 'x'));
  EXPECT_THAT(Call("pull { group: 'g' topic: 't' max_bytes: 1 }").pull().deliveries(), SizeIs(1));
  EXPECT_THAT(Call("pull { group: 'g' topic: 't' max_bytes: 2500 }").pull().deliveries(),
              SizeIs(2));
}

TEST_F(ConsumingTest, AConsumerThatNeverReadsGetsABoundedShare) {
  for (int i = 0; i < 12; ++i) Send(std::string(kMiB, 'x'));
  const SessionId deaf = *stalled.insert(Connect()).first;
  for (int i = 0; i < 12; ++i) LongPoll(deaf);
  EXPECT_EQ(Group().leased(), 8);
  EXPECT_THAT(Drain(), SizeIs(4));
}

TEST_F(ConsumingTest, ADamagedMessageIsReportedAndCanBeGivenUp) {
  Send("unlucky");
  Send("sound");
  DamageText("unlucky");
  const auto pulled = Call("pull { group: 'g' topic: 't' }").pull();
  ASSERT_THAT(pulled.deliveries(), SizeIs(1));
  EXPECT_EQ(pulled.deliveries(0).stored().message().body(), "sound");
  ASSERT_THAT(pulled.damaged(), SizeIs(1));
  EXPECT_THAT(pulled.damaged(0).detail(), HasSubstr(".log at offset"));
  Call("ack { receipts: ['$0', '$1'] }", pulled.damaged(0).receipt(),
       pulled.deliveries(0).receipt());
  EXPECT_EQ(Group().lag(), 0);
}

}  // namespace
}  // namespace escrow::testing
