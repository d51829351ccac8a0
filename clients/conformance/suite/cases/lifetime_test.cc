// What ends with a connection or with time: temporary groups and topics, claims, leases, messages.
#include "clients/conformance/suite/fixture.h"

namespace escrow::conformance {
namespace {

class LifetimeTest : public Conformance {
 protected:
  static constexpr int kQuick = 5;

  // Quick handlers make a subscription fetch ahead. Gives the handler after those.
  static Hold MakeItFetchAhead(const Call& subscription) {
    for (int handled = 0; handled < kQuick; ++handled) subscription.NextHold().Resume();
    return subscription.NextHold();
  }
};

TEST_F(LifetimeTest, AnExclusiveConsumerKeepsItsGroupUntilItCloses) {
  const Json exclusive = {{"exclusive", true}};
  // One that fails to start leaves no claim behind.
  EXPECT_THAT(NewInstance().BeginSubscribe(topic, With(exclusive, {{"jms", "a = = 1"}})).Wait(),
              IsNotDone());
  Instance& first = NewInstance();
  const Call billing = first.BeginSubscribe(topic, exclusive);
  billing.Wait().OrThrow();
  EXPECT_THAT(NewInstance().BeginSubscribe(topic, exclusive).Wait(), IsNotDoneFor(group));

  RestartBroker();
  Publish({Order("a")});
  billing.NextHold().Resume();
  EXPECT_THAT(NewInstance(Peer()).BeginSubscribe(topic).Wait(), IsNotDoneFor(group));

  first.Do("close").Wait().OrThrow();
  Publish({Order("b")});
  EXPECT_EQ(Subscribe(exclusive).NextHold().message().body(), "b");
}

TEST_F(LifetimeTest, AnExclusiveConsumerEndsIfAnotherHasTakenOver) {
  Instance& first = NewInstance();
  first.BeginSubscribe(topic, {{"exclusive", true}, {"linger_ms", 1}}).Wait().OrThrow();
  first.broker_link.Sever();
  Await("the claim to run out",
        [&] { return NewInstance().BeginSubscribe(topic, {{"exclusive", true}}).Wait().ok(); });
  first.broker_link.Heal();
  EXPECT_THAT(first.Do("wait").Wait(), IsNotDoneFor(group));
}

TEST_F(LifetimeTest, ATemporaryGroupOutlastsABreakWhileItsHandlersAreBusy) {
  Publish({Order("a")});
  EXPECT_TRUE(AtSomePace([&](std::int64_t linger_ms) {
    group = absl::StrCat("cache-", linger_ms);
    Instance& cache = NewInstance();
    const Json options = {{"temporary", true}, {"linger_ms", linger_ms}, {"concurrency", 1}};
    const Hold busy = cache.BeginSubscribe(topic, options).NextHold();
    cache.broker_link.Break();
    const bool has_ended = testing::WaitUntil([&] { return !inspector->HasGroup(group, topic); },
                                              std::chrono::milliseconds(2 * linger_ms));
    busy.Resume();
    return !has_ended;
  }));
}

TEST_F(LifetimeTest, ASubscriptionEndsIfItsTemporaryGroupHasEnded) {
  Instance& cache = NewInstance();
  cache.BeginSubscribe(topic, {{"temporary", true}, {"linger_ms", 1}}).Wait().OrThrow();
  cache.broker_link.Sever();
  Await("the group to end", [&] { return !inspector->HasGroup(group, topic); });
  cache.broker_link.Heal();
  EXPECT_THAT(cache.Do("wait").Wait(), IsNotDoneFor(group));
  EXPECT_FALSE(inspector->HasGroup(group, topic));
}

TEST_F(LifetimeTest, ATemporaryGroupMayBeginWhileTheBrokerIsAwayAndEndsAtTheClose) {
  Publish({Order("a")});
  Instance& cache = NewInstance();
  cache.broker_link.Sever();
  const Call subscription = cache.BeginSubscribe(topic, {{"temporary", true}, {"away", true}});
  subscription.Wait().OrThrow();
  cache.broker_link.Heal();
  subscription.NextHold().Resume();
  EXPECT_THAT(cache.Do("close").Wait(), IsOk());
  EXPECT_FALSE(inspector->HasGroup(group, topic));
}

TEST_F(LifetimeTest, ATemporaryTopicTakesRepliesUntilItsSubscriptionCloses) {
  Instance& asker = NewInstance();
  const Call replies = asker.BeginSubscribe("", {{"topic", nullptr}});
  topic = replies.Wait().OrThrow().fields.at("topic");
  Instance& server = OpenWithoutGuard();
  server.Send({Order("42")}).OrThrow();
  const Hold reply = replies.NextHold();
  EXPECT_EQ(JsonOf(reply.message()), Order("42"));
  reply.Resume();
  asker.Do("close").Wait().OrThrow();
  EXPECT_THAT(server.Send({Order("late")}), IsNotDoneFor("%tmp%"));
}

TEST_F(LifetimeTest, MessagesThatReturnedWithTheConnectionReachNoHandler) {
  constexpr int kHeld = 20;
  Publish(std::vector(kQuick + kHeld, Order("a")));
  Instance& instance = NewInstance();
  const Call billing =
      instance.BeginSubscribe(topic, {{"return_on_disconnect", true}, {"concurrency", 1}});
  const Hold running = MakeItFetchAhead(billing);
  Await("the acks", [&] { return inspector->Group(group, topic).lag() == kHeld; });
  const std::size_t connections = instance.broker_link.connections();
  instance.broker_link.Sever();
  int taken = 0;
  Await("the messages to return",
        [&] { return (taken += inspector->Pull(group, topic, 0).deliveries_size()) == kHeld; });

  instance.broker_link.Heal();
  Await("a new stream", [&] { return instance.broker_link.connections() > connections; });
  running.Resume();
  Publish({Order("next")});
  EXPECT_EQ(billing.NextHold().message().body(), "next");
}

TEST_F(LifetimeTest, AMessageThatExpiresWhileFetchedAheadReachesNoHandler) {
  EXPECT_TRUE(AtSomePace([&](std::int64_t ttl_ms) {
    topic += "-next";
    const Call billing = Subscribe({{"concurrency", 1}});
    const std::int64_t expiry_ms = NowMs() + ttl_ms;
    std::vector messages(kQuick + 1, Order("a"));
    messages.insert(messages.end(), 3, With(Order("stale"), {{"expires_at_ms", expiry_ms}}));
    messages.push_back(Order("next"));
    Publish(messages);
    const Hold running = MakeItFetchAhead(billing);
    Await("the expiry", [&] { return NowMs() > expiry_ms; });
    running.Resume();
    const Hold next = billing.NextHold();
    if (next.message().body() != "next") return false;
    next.Resume();
    AwaitAcks();
    return true;
  }));
}

}  // namespace
}  // namespace escrow::conformance
