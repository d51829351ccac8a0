// Deleting topics and groups, seeking and pausing.
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

using RemovingTest = BrokerTest;

TEST_F(RemovingTest, ATopicGoesOnlyWithWordThatWhatIsOwedMayGoToo) {
  Send("old");
  const v1::Delivery leased = Pull().at(0);
  EXPECT_THAT(Call("delete_topic { name: 't' }"), IsRefused(v1::Error::IN_USE, "group g"));
  const std::uint64_t waiting = Post(Connect(), "pull { group: 'g' topic: 't' wait_ms: 9000 }");
  EXPECT_EQ(Call("delete_topic { name: 't' discard_owed: true }").delete_topic().discarded(), 1);
  EXPECT_TRUE(replies.contains(waiting));
  EXPECT_EQ(Info(leased.stored().transaction_id()).topics(0), "(deleted)");
  Restart();
  EXPECT_THAT(Call("get_topic { name: 't' }"), IsRefused(v1::Error::TOPIC_NOT_FOUND, ""));

  Send("new");
  EXPECT_THAT(Call("ack { receipts: '$0' }", leased.receipt()).ack().refusals(), SizeIs(1));
  EXPECT_THAT(Pull(), SizeIs(1));
  OutliveTheLog();
  Advance(1min);
  EXPECT_THAT(Drain(), ElementsAre("new"));
}

TEST_F(RemovingTest, ATopicStaysWhileMessagesAreBoundForIt) {
  Producer producer = Register("shop");
  const std::string id = Prepare(producer, "half");
  EXPECT_THAT(Call("delete_topic { name: 't' discard_owed: true }"),
              IsRefused(v1::Error::IN_USE, "1 undecided"));
  Rollback(id);
  Call("send { messages { topic: 't' deliver_at_ms: $0 } }", Info(id).prepared_at_ms() + 5000);
  EXPECT_THAT(Call("delete_topic { name: 't' discard_owed: true }"),
              IsRefused(v1::Error::IN_USE, "1 delayed"));
  EXPECT_THAT(Call("delete_topic { name: 'RMQ_SYS_TRANS_HALF_TOPIC' }"),
              IsRefused(v1::Error::INVALID_ARGUMENT, ""));
}

TEST_F(RemovingTest, ADeadLetterOutlivesItsTopic) {
  Send("bad");
  Call("nack { receipts: '$0' dead_letter: true }", Pull().at(0).receipt());
  EXPECT_THAT(Call("delete_topic { name: 't' }"), IsAccepted());
  OutliveTheLog();
  EXPECT_THAT(Call("redrive { group: 'g' offsets: 0 }").redrive().refusals(0),
              IsRefused(v1::Error::TOPIC_NOT_FOUND, "deleted"));
  EXPECT_THAT(Call("delete_group { group: 'g' }"), IsRefused(v1::Error::IN_USE, "%DLQ%g"));
  EXPECT_THAT(Drain("g", "%DLQ%g"), ElementsAre("bad"));
}

TEST_F(RemovingTest, NothingIsRemovedOrMovedUnderAStagedAck) {
  Send("in");
  Producer producer = Register("shop");
  const std::string id = producer.NextId();
  Call("stage { id: '$0' receipts: '$1' then: PREPARE }", id, Pull().at(0).receipt());
  for (const char* command :
       {"delete_topic { name: 't' discard_owed: true }",
        "delete_group { group: 'g' discard_owed: true }", "seek_group { group: 'g' topic: 't' }"}) {
    EXPECT_THAT(Call(command), IsRefused(v1::Error::IN_USE, "staged"));
  }
  Commit(id);
  EXPECT_THAT(Call("delete_group { group: 'g' }"), IsAccepted());
}

TEST_F(RemovingTest, ADeletedGroupStartsAnewWithoutItsSettings) {
  Send("a");
  Call("configure_group { group: 'g' settings { max_attempts: 2 } }");
  Drain();
  Drain("gg");
  EXPECT_EQ(Call("delete_group { group: 'g' }").delete_group().topics(), 1);
  Restart();
  EXPECT_THAT(Call("delete_group { group: 'g' }"), IsRefused(v1::Error::GROUP_NOT_FOUND, "'g'"));
  EXPECT_EQ(Call("configure_group { group: 'g' }").configure_group().settings().max_attempts(), 17);
  EXPECT_THAT(Drain(), ElementsAre("a"));
  EXPECT_THAT(Drain("gg"), IsEmpty());
}

TEST_F(RemovingTest, ASeekReplaysOrSkipsAndVoidsOldReceipts) {
  for (const char* body : {"a", "b", "c"}) Send(body);
  const std::vector<v1::Delivery> first = Pull();
  Ack(first.at(1));
  const auto planned =
      Call("seek_group { group: 'g' topic: 't' to { end: true } dry_run: true }").seek_group();
  EXPECT_EQ(planned.ShortDebugString(), "offset: 3 lag_before: 2");
  EXPECT_THAT(Pull(), IsEmpty());
  Call("seek_group { group: 'g' topic: 't' to { offset: 1 } }");
  Restart();
  EXPECT_THAT(BodiesOf(Pull()), ElementsAre("b", "c"));
  EXPECT_THAT(Call("ack { receipts: '$0' }", first.at(2).receipt()).ack().refusals(), SizeIs(1));
  Call("seek_group { group: 'g' topic: 't' to { end: true } }");
  Advance(1h);
  EXPECT_THAT(Pull(), IsEmpty());
}

TEST_F(RemovingTest, APausedGroupGetsNothingUntilItIsResumed) {
  Call("configure_group { group: 'g' settings { paused: true } }");
  Send("a");
  Restart();
  const std::uint64_t waiting = Post(Connect(), "pull { group: 'g' topic: 't' wait_ms: 9000 }");
  EXPECT_THAT(Drain("other"), ElementsAre("a"));
  EXPECT_FALSE(replies.contains(waiting));
  Call("configure_group { group: 'g' settings { paused: false } }");
  EXPECT_THAT(BodiesOf(replies[waiting].pull().deliveries()), ElementsAre("a"));
}

}  // namespace
}  // namespace escrow::testing
