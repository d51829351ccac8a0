#include "tests/broker/test_broker.h"

namespace escrow::testing {
namespace {

// A body begins with its ordering key.
class OrderingTest : public BrokerTest {
 protected:
  static std::string Keyed(const std::string& body) {
    return absl::Substitute("messages { topic: 't' body: '$0' ordering_key: '$1' }", body,
                            body.substr(0, 1));
  }
  void SendKeyed(const std::string& body) {
    EXPECT_THAT(Call("send { $0 }", Keyed(body)), IsAccepted());
  }
  std::string PrepareKeyed(const std::string& body) {
    return Call("prepare { group: 'shop' $0 }", Keyed(body)).prepare().id();
  }
};

TEST_F(OrderingTest, AKeyGoesOutOneAtATimeWhileOthersFlow) {
  for (const char* body : {"a1", "a2", "b1", "a3", "b2"}) SendKeyed(body);
  const std::vector<v1::Delivery> first = Pull();
  ASSERT_THAT(BodiesOf(first), ElementsAre("a1", "b1"));
  Ack(first[1]);
  EXPECT_THAT(Drain(), ElementsAre("b2"));
  EXPECT_EQ(Call("list_groups {}").list_groups().groups(0).queued(), 2);
  OutliveTheLog();
  EXPECT_THAT(Pull(), IsEmpty());
  Advance(30s);
  EXPECT_THAT(Drain(), ElementsAre("a1", "a2", "a3"));
}

TEST_F(OrderingTest, AnAckWakesThePullThatWaitsForTheNextOfItsKey) {
  SendKeyed("a1");
  SendKeyed("a2");
  const v1::Delivery first = Pull().at(0);
  const std::uint64_t waiting = Post(admin, "pull { group: 'g' topic: 't' wait_ms: 9000 }");
  Ack(first);
  EXPECT_EQ(replies[waiting].pull().deliveries(0).stored().message().body(), "a2");
}

TEST_F(OrderingTest, ALostCommitHoldsBackItsOwnKeyAndNoOther) {
  const std::string lost = PrepareKeyed("k1");
  const std::string behind = PrepareKeyed("k2");
  EXPECT_TRUE(Commit(behind).decide().placements(0).held());
  SendKeyed("k3");
  Commit(PrepareKeyed("j1"));
  EXPECT_THAT(Drain(), ElementsAre("j1"));
  OutliveTheLog();
  EXPECT_EQ(Info(lost).holds_back(), 2);
  EXPECT_EQ(Info(behind).held(0).behind(), lost);
  Commit(lost);
  EXPECT_THAT(Drain(), ElementsAre("k1", "k2", "k3"));
}

TEST_F(OrderingTest, ARollbackFreesWhatWaitedUpToTheNextPendingHalf) {
  const std::string first = PrepareKeyed("k1");
  SendKeyed("k2");
  const std::string third = PrepareKeyed("k3");
  SendKeyed("k4");
  Rollback(first);
  EXPECT_THAT(Drain(), ElementsAre("k2"));
  Commit(third);
  EXPECT_THAT(Drain(), ElementsAre("k3", "k4"));
}

TEST_F(OrderingTest, ATransactionDoesNotWaitForItself) {
  const std::string id =
      Call("prepare { group: 'shop' $0 $1 }", Keyed("k1"), Keyed("k2")).prepare().id();
  EXPECT_EQ(Commit(id).decide().placements(1).offset(), 1);
}

TEST_F(OrderingTest, ADelayedMessageHoldsUpNothingOfItsKey) {
  Call("send { messages { topic: 't' body: 'k1' ordering_key: 'k' deliver_at_ms: $0 } }",
       now.wall_ms + 1000);
  SendKeyed("k2");
  Advance(1s);
  EXPECT_THAT(Drain(), ElementsAre("k2", "k1"));
}

}  // namespace
}  // namespace escrow::testing
