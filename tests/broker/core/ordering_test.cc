#include "tests/broker/core/test_broker.h"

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

  // Pulls one at a time until nothing comes, each behind all that it holds, as a JMS session does.
  std::vector<v1::Delivery> PullBehind(const std::string& fields = "") {
    std::vector<v1::Delivery> held;
    for (std::size_t before = 1; std::exchange(before, held.size()) != held.size();) {
      const v1::Reply reply = Call("pull { group: 'g' topic: 't' max_messages: 1 $0 $1 }", fields,
                                   List("behind", held));
      EXPECT_THAT(reply, IsAccepted());
      for (const v1::Delivery& delivery : reply.pull().deliveries()) held.push_back(delivery);
    }
    return held;
  }
  static std::string List(const std::string& field, const std::vector<v1::Delivery>& deliveries) {
    std::string list;
    for (const v1::Delivery& each : deliveries) list += field + ": '" + each.receipt() + "' ";
    return list;
  }
};

TEST_F(OrderingTest, AHolderGoesOnBehindItsMessagesAndOthersWaitForAllOfThem) {
  for (const char* body : {"a1", "a2", "b1", "a3", "b2"}) SendKeyed(body);
  const std::vector<v1::Delivery> held = PullBehind();
  ASSERT_THAT(BodiesOf(held), ElementsAre("a1", "a2", "b1", "a3", "b2"));
  SendKeyed("a4");
  Ack(held[1]);
  Ack(held[0]);
  OutliveTheLog();
  EXPECT_THAT(Pull(), IsEmpty());
  Ack(held[3]);
  EXPECT_THAT(Drain(), ElementsAre("a4"));
}

TEST_F(OrderingTest, WhatWasHeldTogetherComesAgainInOrder) {
  for (const char* body : {"a1", "b1", "a2", "a3", "b2"}) SendKeyed(body);
  Call("nack { delay_ms: 0 $0 }", List("receipts", PullBehind()));
  const std::vector<v1::Delivery> again = PullBehind();
  ASSERT_THAT(BodiesOf(again), ElementsAre("a1", "b1", "a2", "a3", "b2"));
  EXPECT_EQ(again.back().delivery_count(), 2);

  Advance(30s);
  OutliveTheLog();
  const std::vector<v1::Delivery> heads = Pull();
  ASSERT_THAT(BodiesOf(heads), ElementsAre("a1", "b1"));
  Ack(heads[0]);
  EXPECT_THAT(Drain(), ElementsAre("a2", "a3"));
}

TEST_F(OrderingTest, AHolderIsServedThoughAnotherPullHasWaitedLonger) {
  SendKeyed("a1");
  const std::vector<v1::Delivery> held = Pull();
  const std::string pull = "pull { group: 'g' topic: 't' wait_ms: 9000 ";
  const std::uint64_t other = Post(admin, pull + "}");
  const std::uint64_t holder = Post(admin, pull + List("behind", held) + "}");
  SendKeyed("a2");
  EXPECT_THAT(BodiesOf(replies[holder].pull().deliveries()), ElementsAre("a2"));
  EXPECT_FALSE(replies.contains(other));
}

TEST_F(OrderingTest, AFollowerMustMatchTheFilter) {
  for (const char* body : {"a1", "a2", "b1", "b2"}) SendKeyed(body);
  Call("send { messages { topic: 't' body: 'a3' ordering_key: 'a' tag: 'other' } }");
  for (const char* body : {"a4", "b3"}) SendKeyed(body);
  Call("nack { untried: true $0 }", List("receipts", Pull()));
  EXPECT_THAT(BodiesOf(PullBehind("leave_unmatched: true filter { jms: 'JMSType IS NULL' }")),
              ElementsAre("a1", "a2", "b1", "b2", "b3"));
}

TEST_F(OrderingTest, OnlyAReceiptThatStillHoldsItsMessageLetsAnotherFollow) {
  for (const char* body : {"a1", "a2"}) SendKeyed(body);
  const std::string stale = List("behind", Pull());
  Advance(30s);
  ASSERT_THAT(BodiesOf(Pull()), ElementsAre("a1"));
  const v1::Reply reply = Call("pull { group: 'g' topic: 't' behind: 'nonsense' $0 }", stale);
  EXPECT_THAT(reply, IsAccepted());
  EXPECT_THAT(reply.pull().deliveries(), IsEmpty());
  EXPECT_THAT(
      Call("pull { group: 'g' topic: 't' $0 }", List("behind", std::vector<v1::Delivery>(1025))),
      IsRefused(v1::Error::INVALID_ARGUMENT, "1024"));
}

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

TEST_F(OrderingTest, OtherKeysFlowBehindMoreThanMayBeUnacknowledged) {
  options.core.max_unacked_per_subscription = 4;
  Restart();
  std::vector<std::string> stuck;
  for (int send = 0; send < 10; ++send) {
    std::string messages;
    for (int i = 0; i < 1000; ++i) {
      messages += Keyed(stuck.emplace_back("a" + std::to_string(stuck.size())));
    }
    Call("send { $0 $1 }", messages, Keyed("b" + std::to_string(send)));
  }
  EXPECT_THAT(BodiesOf(Pull()), ElementsAre("a0", "b0"));
  SendKeyed("c0");
  EXPECT_THAT(Drain(), ElementsAre("c0"));
  const core::Subscription& subscription = *broker->state().subscriptions.by_key().at("g t");
  EXPECT_THAT(subscription.leases, SizeIs(2));
  EXPECT_EQ(Call("list_groups {}").list_groups().groups(0).queued(), 9999 + 9);
  EXPECT_THAT(
      BodiesOf(Call("read { topic: 't' owed_to: 'g' max_messages: 3 }").read().deliveries()),
      ElementsAre("a0", "a1", "a2"));
}

TEST_F(OrderingTest, QueuesOfKeysOutliveTheLogInTheirOrder) {
  std::vector<std::string> sent;
  for (int i = 0; i < 100; ++i) {
    SendKeyed(sent.emplace_back((i % 3 == 0 ? "a" : "b") + std::to_string(i)));
  }
  EXPECT_THAT(Pull(), SizeIs(2));
  EXPECT_THAT(Pull(), IsEmpty());
  OutliveTheLog();
  Advance(30s);
  std::vector<std::string> drained = Drain();
  for (auto* bodies : {&sent, &drained}) {
    std::ranges::stable_sort(*bodies, {}, [](const std::string& body) { return body[0]; });
  }
  EXPECT_EQ(drained, sent);
}

TEST_F(OrderingTest, AtTheLimitOfWhatMayWaitNothingIsLost) {
  options.core.max_waiting_bytes_per_subscription = 1;
  Restart();
  for (const char* body : {"a1", "a2"}) SendKeyed(body);
  const v1::Delivery first = Pull().at(0);
  for (const char* body : {"a3", "b1"}) SendKeyed(body);
  EXPECT_THAT(Pull(), IsEmpty());
  Ack(first);
  EXPECT_THAT(Drain(), ::testing::UnorderedElementsAre("a2", "a3", "b1"));
}

TEST_F(OrderingTest, WhatExpiresLeavesItsQueue) {
  Call("configure_group { group: 'g' settings { let_expire: true } }");
  for (const char* body : {"a1", "a2", "a3"}) SendKeyed(body);
  EXPECT_THAT(Pull(), SizeIs(1));
  OutliveTheLog();
  SendKeyed("a4");
  EXPECT_THAT(Drain(), ElementsAre("a4"));
  EXPECT_EQ(Call("list_groups {}").list_groups().groups(0).expired(), 3);
}

TEST_F(OrderingTest, ASendDoesNotOvertakeOneThatWasTurnedAway) {
  const std::uint64_t first = Call("after: 0 send { $0 }", Keyed("k1")).request_id();
  const std::uint64_t turned_away = Call("get_status {}").request_id();
  EXPECT_THAT(Call("after: $0 send { $1 }", turned_away, Keyed("k3")),
              IsRefused(v1::Error::RETRY_LATER, "earlier"));
  const std::uint64_t second = Call("after: $0 send { $1 }", first, Keyed("k2")).request_id();
  Call("after: $0 send { $1 }", second, Keyed("k3"));
  EXPECT_THAT(Drain(), ElementsAre("k1", "k2", "k3"));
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
