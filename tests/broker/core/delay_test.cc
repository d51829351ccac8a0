#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

class DelayTest : public BrokerTest {
 protected:
  v1::Reply Delayed(const std::string& verb, const std::string& body, core::Millis delay) {
    return Call("$0 messages { topic: 't' body: '$1' deliver_at_ms: $2 } }", verb, body,
                now.wall_ms + delay.count());
  }
  std::string SendIn(core::Millis delay, const std::string& body) {
    return Delayed("send {", body, delay).send().id();
  }
  std::string PrepareIn(core::Millis delay, const std::string& body) {
    return Delayed("prepare { group: 'shop'", body, delay).prepare().id();
  }
  v1::Reply Recall(const std::string& id) { return Call("recall { message_id: '$0' }", id); }
};

TEST_F(DelayTest, AnotherServiceCannotRecallAMessageWhoseSenderHasLongGone) {
  const auto connect_as = [&](const std::string& group) {
    return Connect("access_key: 'k' producer_group: '" + group + "' owned_groups: '" + group +
                   "' grants { right: PRODUCE topics: 't' }");
  };
  Producer shop = Register("shop", 0);
  const std::vector<std::string> ids = {
      Delayed("send { id: '" + shop.NextId() + "'", "with an id", 24h).send().id(),
      Call(connect_as("shop"), "send { messages { topic: 't' deliver_at_ms: $0 } }",
           now.wall_ms + core::Millis(24h).count())
          .send()
          .id(),
      PrepareIn(24h, "a half without an id")};
  Commit(ids.back());
  Disconnect(shop.session);
  Advance(2h);
  OutliveTheLog();
  EXPECT_NE(Register("shop", 0, shop.id).id, shop.id) << "the producer id has expired";
  for (const std::string& id : ids) {
    EXPECT_THAT(Call(connect_as("kiosk"), "recall { message_id: '$0' }", id),
                IsRefused(v1::Error::TRANSACTION_NOT_FOUND, "hidden from access key"));
    EXPECT_THAT(Call(connect_as("shop"), "recall { message_id: '$0' }", id), IsAccepted());
  }
  EXPECT_EQ(Call("get_topic { name: 't' }").get_topic().topic().held(), 0);
}

TEST_F(DelayTest, AMessageComesAtItsMillisecondAndHoldsUpNothing) {
  EXPECT_TRUE(Delayed("send {", "later", 1500ms).send().placements(0).held());
  SendIn(-1s, "overdue");
  EXPECT_THAT(Drain(), ElementsAre("overdue"));
  const std::uint64_t waiting = Post(admin, "pull { group: 'g' topic: 't' wait_ms: 9000 }");
  Advance(1499ms);
  EXPECT_FALSE(replies.contains(waiting));
  Advance(1ms);
  EXPECT_EQ(replies[waiting].pull().deliveries_size(), 1);
}

TEST_F(DelayTest, ADelayedHalfComesOnceAtTheLaterOfItsTimeAndItsCommit) {
  const std::string early = PrepareIn(1min, "committed early");
  const std::string late = PrepareIn(1min, "committed late");
  Rollback(PrepareIn(1min, "rolled back"));
  Commit(early);
  Restart();
  Advance(59s);
  EXPECT_THAT(Drain(), IsEmpty());
  Advance(2s);
  Restart();
  EXPECT_THAT(Drain(), ElementsAre("committed early"));
  Commit(late);
  Commit(early);
  EXPECT_THAT(Drain(), ElementsAre("committed late"));
}

TEST_F(DelayTest, ADelayOutlastsRetentionAndStillSaysWhyItWaits) {
  const std::int64_t due_ms = now.wall_ms + core::Millis(24h * 300).count();
  const std::string id = SendIn(24h * 300, "next year");
  OutliveTheLog();
  EXPECT_EQ(Call("get_topic { name: 't' }").get_topic().topic().held(), 1);
  ASSERT_THAT(Info(id).held(), SizeIs(1));
  EXPECT_EQ(Info(id).held(0).deliver_at_ms(), due_ms);
  now.wall_ms = due_ms;
  Advance(10s);
  EXPECT_THAT(Drain(), ElementsAre("next year"));
}

TEST_F(DelayTest, ARecallIsFinalAndRepeatableUntilTheMessageIsDue) {
  const std::string recalled = SendIn(1min, "recalled");
  const std::string kept = SendIn(1min, "kept");
  EXPECT_THAT(Recall(recalled), IsAccepted());
  Restart();
  EXPECT_THAT(Recall(recalled), IsAccepted());
  EXPECT_THAT(Recall(PrepareIn(1min, "")), IsRefused(v1::Error::INVALID_ARGUMENT, "roll it back"));
  EXPECT_THAT(Recall(kept + ".1"), IsRefused(v1::Error::TRANSACTION_NOT_FOUND,
                                             ".1 is not found: its transaction has 1 message;"));
  EXPECT_THAT(Recall(kept + "00"), IsRefused(v1::Error::TRANSACTION_NOT_FOUND, "never reached"));
  Advance(2min);
  EXPECT_THAT(Recall(kept), IsRefused(v1::Error::TOO_LATE, "released"));
  EXPECT_THAT(Drain(), ElementsAre("kept"));
}

TEST_F(DelayTest, MoreThanOneTickOrCheckpointChunkTakesAreAllReleased) {
  options.checkpoint_every = 64 * kKiB;
  Restart();
  for (int i = 0; i < 9000; ++i) {
    Post(admin, absl::Substitute("send { messages { topic: 't' deliver_at_ms: $0 } }",
                                 now.wall_ms + 5000));
  }
  Advance(2s);
  Restart();
  Advance(3s);
  EXPECT_EQ(Call("get_topic { name: 't' }").get_topic().topic().messages(), 9000);
}

TEST_F(DelayTest, TheLimitsAreNamed) {
  options.core.max_held = 1;
  Restart();
  EXPECT_THAT(Delayed("send {", "", 24h * 367), IsRefused(v1::Error::INVALID_ARGUMENT, "366d"));
  SendIn(1h, "");
  EXPECT_THAT(Delayed("send {", "", 1h), IsRefused(v1::Error::LIMIT_REACHED, "--max-held"));
  Send("not delayed");
}

}  // namespace
}  // namespace escrow::testing
