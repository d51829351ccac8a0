// A message's time to live.
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class ExpiryTest : public BrokerTest {
 protected:
  std::string Expiring(const std::string& body, core::Millis ttl, const std::string& more = "") {
    return absl::Substitute("messages { topic: 't' body: '$0' expires_at_ms: $1 $2 }", body,
                            now.wall_ms + ttl.count(), more);
  }
  void SendFor(core::Millis ttl, const std::string& body, const std::string& more = "") {
    EXPECT_THAT(Call("send { $0 }", Expiring(body, ttl, more)), IsAccepted());
  }
  void SendKeyed(const std::string& body) {
    Call("send { messages { topic: 't' body: '$0' ordering_key: 'k' } }", body);
  }
  void CreateGroup() { Call("create_group { group: 'g' topic: 't' }"); }
  // Before any sweep can notice.
  void SetClockBy(core::Millis change) {
    now.wall_ms += change.count();
    broker->SetTime(now);
  }

  // Its lag, and how many have expired.
  std::pair<int, int> Counts(const std::string& topic = "t") {
    const v1::GroupInfo group = Call("get_topic { name: '$0' }", topic).get_topic().groups(0);
    return {static_cast<int>(group.lag()), static_cast<int>(group.ttl_expired())};
  }

  v1::PullQueueResponse PullQueue(const std::string& more = "", const std::string& topic = "t") {
    return Call("pull_queue { group: 'g' topic: '$0' $1 }", topic, more).pull_queue();
  }
};

using ::testing::Pair;

TEST_F(ExpiryTest, APullGetsItUntilItsTimeAndThenCountsIt) {
  SendFor(100ms, "early");
  SendFor(100ms, "late");
  Send("lasting");
  SetClockBy(99ms);
  const v1::PullResponse pulled = Call("pull { group: 'g' topic: 't' max_messages: 1 }").pull();
  EXPECT_EQ(pulled.deliveries(0).expires_at_ms(), now.wall_ms + 1);
  SetClockBy(1ms);
  EXPECT_THAT(Drain(), ElementsAre("lasting"));
  Ack(pulled.deliveries(0));
  EXPECT_THAT(Counts(), Pair(0, 1));
  EXPECT_EQ(Call("get_status {}").get_status().counters().ttl_expired(), 1);
  EXPECT_THAT(Drain("newcomer"), ElementsAre("lasting"));
}

TEST_F(ExpiryTest, ATimeInSecondsIsRefusedAndOneThatHasPassedIsNot) {
  for (const std::int64_t wrong : {now.wall_ms / 1000, std::int64_t{60'000}, std::int64_t{-1}}) {
    EXPECT_THAT(Call("send { messages { topic: 't' expires_at_ms: $0 } }", wrong),
                IsRefused(v1::Error::INVALID_ARGUMENT, "milliseconds"));
  }
  SendFor(-1h, "past");
  Call("send { messages { topic: 't' body: 'far' expires_at_ms: $0 } }", INT64_MAX);
  EXPECT_THAT(BodiesOf(Pull()), ElementsAre("far"));
  Advance(2s);
  EXPECT_THAT(Counts(), Pair(1, 1));
}

TEST_F(ExpiryTest, WithNoPullItLeavesTheLagEvenFromBehindOthersAndStaysGone) {
  CreateGroup();
  Send("first");
  SendFor(1min, "a");
  SendFor(2h, "b");
  SendFor(1min, "c");
  Send("last");
  Advance(1min + 10s);
  EXPECT_THAT(Counts(), Pair(3, 2));
  OutliveTheLog();
  EXPECT_THAT(Counts(), Pair(3, 2));
  Advance(2h);
  EXPECT_THAT(Counts(), Pair(2, 3));
  SetClockBy(-24h);
  Restart();
  EXPECT_THAT(Drain(), ElementsAre("first", "last"));
  EXPECT_THAT(Counts(), Pair(0, 3));
}

TEST_F(ExpiryTest, AnAbandonedGroupDoesNotFillTheLog) {
  options.log.segment_size = 16 * kKiB;
  options.retention.size = 256 * kKiB;
  Restart();
  CreateGroup();
  Send("lasting");
  for (int i = 0; i < 300; ++i) {
    SendFor(1s, std::string(4000, 'x'));
    Advance(500ms);
  }
  Advance(10s);
  EXPECT_THAT(Counts(), Pair(1, 300));
  EXPECT_THAT(Drain(), ElementsAre("lasting"));
}

TEST_F(ExpiryTest, ALongBacklogIsSweptInStepsAndAPullFindsWhatIsBehindIt) {
  CreateGroup();
  std::string batch;
  for (int i = 0; i < 1000; ++i) batch += Expiring("", 1min);
  for (int i = 0; i < 10; ++i) Call("send { $0 }", batch);
  Send("behind");
  std::uint64_t before = 0;
  before_each_step = [&] {
    const std::uint64_t expired = broker->state().subscriptions.Find("g", "t")->ttl_expired;
    EXPECT_LE(expired - std::exchange(before, expired), 8192);
  };
  Advance(1min + 10s);
  before_each_step = [] {};
  EXPECT_THAT(Counts(), Pair(1, 10'000));
  EXPECT_THAT(BodiesOf(Pull("newcomer")), ElementsAre("behind"));
}

TEST_F(ExpiryTest, AConsumerKeepsWhatItHoldsAndNobodyGetsItAgain) {
  for (const char* body : {"acked", "given back", "lapsed"}) SendFor(1s, body);
  const v1::PullResponse pulled = Call("pull { group: 'g' topic: 't' lease_ms: 60000 }").pull();
  Advance(30s);
  EXPECT_THAT(Counts(), Pair(3, 0));
  Ack(pulled.deliveries(0));
  Call("nack { receipts: '$0' delay_ms: 0 }", pulled.deliveries(1).receipt());
  EXPECT_THAT(Pull(), IsEmpty());
  Advance(40s);
  EXPECT_THAT(Counts(), Pair(0, 2));
  EXPECT_THAT(Call("get_topic { name: '%DLQ%g' }"), IsRefused(v1::Error::TOPIC_NOT_FOUND, ""));
}

TEST_F(ExpiryTest, ItFreesItsOrderingKeyDuringABackOff) {
  SendFor(5s, "failing", "ordering_key: 'k'");
  SendFor(5s, "queued", "ordering_key: 'k'");
  SendKeyed("next");
  Call("nack { receipts: '$0' delay_ms: 3600000 }", Pull().at(0).receipt());
  const std::uint64_t waiting = Post(admin, "pull { group: 'g' topic: 't' wait_ms: 60000 }");
  Advance(15s);
  EXPECT_THAT(BodiesOf(replies[waiting].pull().deliveries()), ElementsAre("next"));
  EXPECT_THAT(Counts(), Pair(1, 2));
}

TEST_F(ExpiryTest, WhatExpiresBehindAStuckKeyTakesNoMemory) {
  SendKeyed("stuck");
  for (int i = 0; i < 3; ++i) SendFor(1s, "queued", "ordering_key: 'k'");
  Pull();
  Advance(11s);
  EXPECT_THAT(Counts(), Pair(1, 3));
  EXPECT_THAT(broker->state().subscriptions.Find("g", "t")->key_queues, IsEmpty());
}

TEST_F(ExpiryTest, ItExpiresAfterASelectorHasPassedItOver) {
  SendFor(1min, "passed");
  Call("pull { group: 'g' topic: 't' leave_unmatched: true filter { jms: 'FALSE' } }");
  SetClockBy(1min);
  EXPECT_THAT(Call("pull { group: 'g' topic: 't' filter { jms: 'TRUE' } }").pull().deliveries(),
              IsEmpty());
  EXPECT_THAT(Counts(), Pair(0, 1));
}

TEST_F(ExpiryTest, ItExpiresAsAHalfAndBehindOne) {
  CreateGroup();
  Producer producer = Register("p", 0);
  const std::string id = producer.NextId();
  Call(producer.session, "prepare { id: '$0' $1 }", id,
       Expiring("half", 1min, "ordering_key: 'k'"));
  SendFor(1min, "held", "ordering_key: 'k'");
  SendKeyed("next");
  OutliveTheLog();
  Advance(1min);
  EXPECT_THAT(Commit(id), IsAccepted());
  EXPECT_THAT(Drain(), ElementsAre("next"));
  EXPECT_THAT(Counts(), Pair(0, 2));
}

TEST_F(ExpiryTest, ADelayThatOutlastsItIsCutShortAndNeverDelivers) {
  CreateGroup();
  SendFor(1min, "never", absl::StrCat("deliver_at_ms: ", now.wall_ms + 3'600'000));
  SendFor(2min, "in time", absl::StrCat("deliver_at_ms: ", now.wall_ms + 60'000));
  Advance(1min);
  EXPECT_EQ(Call("get_topic { name: 't' }").get_topic().topic().held(), 0);
  SetClockBy(-1h);
  EXPECT_THAT(Drain(), ElementsAre("in time"));
  EXPECT_THAT(Counts(), Pair(0, 1));
}

TEST_F(ExpiryTest, DeadLettersAndRedrivenMessagesDoNotExpire) {
  SendFor(1min, "rejected");
  Call("nack { receipts: '$0' dead_letter: true }", Pull().at(0).receipt());
  Advance(2min);
  EXPECT_THAT(Counts("%DLQ%g"), Pair(1, 0));
  Call("redrive { group: 'g' offsets: 0 }");
  Advance(1min);
  const std::vector<v1::Delivery> again = Pull();
  EXPECT_THAT(BodiesOf(again), ElementsAre("rejected"));
  EXPECT_EQ(again.at(0).expires_at_ms(), 0);
}

TEST_F(ExpiryTest, AResendKeepsTheTimeOfExpiry) {
  Producer producer = Register("p", 0);
  const std::string id = producer.NextId();
  Call(producer.session, "prepare { id: '$0' $1 $2 }", id, Expiring("stale", 1min),
       Expiring("fresh", 1h));
  Rollback(id);
  Advance(1min);
  EXPECT_THAT(Call("resend { id: '$0' }", id), IsAccepted());
  EXPECT_THAT(Drain(), ElementsAre("fresh"));
}

TEST_F(ExpiryTest, AReplayShowsItAndWhatIsOwedDoesNot) {
  CreateGroup();
  SendFor(1min, "expired");
  Send("owed");
  SetClockBy(1min);
  EXPECT_THAT(BodiesOf(Call("read { topic: 't' owed_to: 'g' }").read().deliveries()),
              ElementsAre("owed"));
  EXPECT_THAT(Call("read { topic: 't' }").read().deliveries(), SizeIs(2));
}

TEST_F(ExpiryTest, ASeekBringsBackWhatAWrongClockHasExpired) {
  CreateGroup();
  SendFor(1h, "lost");
  SetClockBy(24h);
  Advance(10s);
  SetClockBy(-24h);
  EXPECT_THAT(Pull(), IsEmpty());
  Call("seek_group { group: 'g' topic: 't' to {} }");
  EXPECT_THAT(Drain(), ElementsAre("lost"));
}

TEST_F(ExpiryTest, APullByQueueLeavesItOutAndCountsItOnce) {
  Call("send { messages { topic: 't' queue: 0 body: 'first' } }");
  SendFor(1s, "expired", "queue: 0");
  Call("send { messages { topic: 't' queue: 0 body: 'last' } }");
  SetClockBy(1s);
  for (const char* how : {"broadcast: true", "", "filter { sql: 'TRUE' }"}) {
    EXPECT_THAT(BodiesOf(PullQueue(how).deliveries()), ElementsAre("first", "last"));
  }
  EXPECT_THAT(Counts(), Pair(2, 1));
  Call("queue_offsets { group: 'g' topic: 't' commits { key: 0 value: 3 } }");
  EXPECT_THAT(Counts(), Pair(0, 1));
  EXPECT_EQ(Call("get_status {}").get_status().counters().acked(), 2);
}

TEST_F(ExpiryTest, AGroupThatReadsByQueueHasTimeToCommitAndIsThenMovedOn) {
  SendFor(1s, "abandoned", "queue: 1");
  SendFor(1s, "handled", "queue: 0");
  SendFor(1s, "abandoned", "queue: 2");
  EXPECT_THAT(PullQueue().deliveries(), SizeIs(1));
  Advance(20s);
  Call("queue_offsets { group: 'g' topic: 't' commits { key: 0 value: 2 } }");
  Advance(21s);
  EXPECT_THAT(Counts(), Pair(0, 2));
  EXPECT_EQ(Call("get_topic { name: 't' }").get_topic().groups(0).next_offset(), 3);
}

TEST_F(ExpiryTest, ARetryByQueueExpiresWithItsMessage) {
  SendFor(1min, "failed", "queue: 0");
  Call("send_back { group: 'g' place { topic_id: $0 } max_retries: 9 delay_ms: 3600000 }",
       PullQueue().topic_id());
  EXPECT_THAT(Counts("%RETRY%g"), Pair(1, 0));
  Advance(1min);
  EXPECT_THAT(PullQueue("", "%RETRY%g").deliveries(), IsEmpty());
  EXPECT_THAT(Counts("%RETRY%g"), Pair(0, 1));
}

}  // namespace
}  // namespace escrow::testing
