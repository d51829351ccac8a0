// A producer's session: what it sends, what it repeats, and what its errors say.
#include "clients/conformance/suite/fixture.h"

namespace escrow::conformance {
namespace {

using ProducerTest = Conformance;

TEST_F(ProducerTest, SendsEveryField) {
  const std::string id = OpenWithoutGuard().Send(OddMessages()).OrThrow().id();
  EXPECT_EQ(Messages(), OddMessages());
  for (const v1::StoredMessage& each : inspector->Read(topic)) EXPECT_EQ(each.transaction_id(), id);
}

TEST_F(ProducerTest, SendsADelayedMessage) {
  const std::int64_t due_ms = NowMs() + kHourMs;
  const Reply sent = OpenWithoutGuard().Send({With(Order("a"), {{"deliver_at_ms", due_ms}})});
  const v1::TransactionInfo shown = inspector->Show(sent.OrThrow().id()).transaction();
  ASSERT_EQ(shown.held_size(), 1);
  EXPECT_EQ(shown.held(0).deliver_at_ms(), due_ms);
}

TEST_F(ProducerTest, CountsATimeToLiveFromTheSend) {
  const std::int64_t before_ms = NowMs();
  const Json lasting = With(Order("a"), {{"ttl_ms", kHourMs}});
  Instance& shop = OpenWithoutGuard();
  shop.Send({lasting, With(lasting, {{"expires_at_ms", before_ms}})}).OrThrow();
  const std::vector<Json> sent = Messages();
  EXPECT_GE(sent.at(0).at("expires_at_ms"), before_ms + kHourMs);
  EXPECT_LE(sent.at(0).at("expires_at_ms"), NowMs() + kHourMs + 1);
  EXPECT_EQ(sent.at(1).at("expires_at_ms"), before_ms);

  // The library has to refuse a time in seconds itself, or that could end up in the outbox.
  const Json in_seconds = With(Order("b"), {{"expires_at_ms", before_ms / 1000}});
  EXPECT_THAT(OpenAway().Transact({SendStep(in_seconds)}), IsNotDoneFor("expir"));
}

TEST_F(ProducerTest, TakesWhatIsAtALimitAndRefusesWhatIsOver) {
  Instance& shop = OpenWithoutGuard();
  EXPECT_THAT(shop.Send(std::vector(1025, Order("many"))), IsNotDone());
  EXPECT_THAT(shop.Send({Order("key", std::string(257, 'k'))}), IsNotDone());
  EXPECT_THAT(shop.Send({With(Order("keys"), {{"keys", Texts(129, "k")}})}), IsNotDone());
  EXPECT_THAT(shop.Send({Order("good"), With(Order("bad"), {{"topic", "two words"}})}),
              IsNotDoneFor("topic"));
  EXPECT_THAT(shop.Send(std::vector(1024, Order("a"))), IsOk());
  EXPECT_EQ(Bodies(), Texts(1024, "a"));
}

TEST_F(ProducerTest, RepeatsSendsAfterABreakWithoutADuplicate) {
  Instance& shop = OpenWithoutGuard();
  Texts labels = {"before", "unconfirmed"};
  shop.Send({Order(labels[0])}).OrThrow();
  shop.broker_link.DiscardReplies();
  std::vector<Call> sends = {shop.BeginSend({Order(labels[1])})};
  AwaitBodies(2);
  shop.broker_link.HoldRequests();
  while (labels.size() < 20) {
    labels.push_back(absl::StrCat("lost-", labels.size()));
    sends.push_back(shop.BeginSend({Order(labels.back())}));
  }
  shop.broker_link.Break();
  for (const Call& send : sends) EXPECT_THAT(send.Wait(), IsOk());
  EXPECT_THAT(Bodies(), UnorderedElementsAreArray(labels));
}

TEST_F(ProducerTest, RepeatsSendsInTheirFirstOrder) {
  Instance& shop = OpenWithoutGuard();
  WarmUp(shop);
  const std::vector<Call> sends = shop.LineUpSends(Series(1024));
  shop.broker_link.Break();
  for (const Call& send : sends) EXPECT_THAT(send.Wait(), IsOk());
  EXPECT_TRUE(Messages() == Series(1024));
}

TEST_F(ProducerTest, KeepsItsIdUnlessTheBrokerHasForgottenIt) {
  Instance& shop = OpenWithoutGuard();
  const std::string first = shop.Send({Order("a")}).OrThrow().id();
  const std::string producer = first.substr(0, 16);
  EXPECT_EQ(first, producer + "-1");
  RestartBroker();
  EXPECT_EQ(shop.Send({Order("b")}).OrThrow().id(), producer + "-2");
  EXPECT_THAT(Bodies(), ElementsAre("a", "b"));

  WipeBroker();
  // A send that took its id before the new registration is refused.
  Reply sent;
  Await("a send under a new id", [&] { return (sent = shop.Send({Order("c")})).ok(); });
  EXPECT_THAT(sent.id(), Not(HasSubstr(producer)));
  EXPECT_THAT(Bodies(), ElementsAre("c"));
}

TEST_F(ProducerTest, PassesOverAddressesThatRefuseOrStaySilent) {
  const testing::ReservedPort refusing;
  const testing::ReservedPort silent;
  silent.Listen();
  const Texts brokers = {refusing.address(), silent.address(), broker().address()};
  EXPECT_THAT(OpenWithoutGuard({{"brokers", brokers}}).Send({Order("a")}), IsOk());
}

TEST_F(ProducerTest, LeavesABrokerThatGoesSilentForTheNextAddress) {
  Link& first = NewInstance().broker_link;
  Link& next = NewInstance().broker_link;
  next.Sever();
  Instance& shop = OpenWithoutGuard({{"brokers", Texts{first.address(), next.address()}}});
  WarmUp(shop);
  first.HoldReplies();
  next.Heal();
  EXPECT_THAT(shop.Send({Order("a")}), IsOk());
  EXPECT_THAT(Bodies(), ElementsAre("a"));
}

TEST_F(ProducerTest, WhatNoStreamCarriedIsNotDone) {
  Instance& shop = OpenAway({{"guard", nullptr}, {"request_timeout_ms", 500}});
  EXPECT_THAT(shop.Send({Order("given up")}), IsNotDone());
  shop.broker_link.Heal();
  Await("a send after the broker is back", [&] { return shop.Send({Order("later")}).ok(); });
  EXPECT_THAT(Bodies(), ::testing::Each("later"));
}

TEST_F(ProducerTest, ATimeOutOnAStreamIsUnknown) {
  EXPECT_TRUE(AtSomePace([&](std::int64_t timeout_ms) {
    Instance& shop = OpenWithoutGuard({{"request_timeout_ms", timeout_ms}});
    if (!shop.Send({Order("before")}).ok()) return false;
    shop.broker_link.HoldReplies();
    const std::string label = absl::StrCat(timeout_ms);
    const Reply sent = shop.Send({Order(label)});
    if (Bodies().back() != label) return false;
    EXPECT_THAT(sent, IsUnknown());
    return true;
  }));
}

TEST_F(ProducerTest, ARefusalIsNotDoneAtTheFirstTryAndUnknownAtARepeat) {
  RestartBroker({"--no-auto-create"});
  Instance& shop = OpenWithoutGuard();
  EXPECT_THAT(shop.Send({Order("a")}), IsNotDoneFor(topic));
  shop.broker_link.HoldRequests();
  const Call repeated = shop.BeginSend({Order(std::string(1000, 'b'))});
  shop.broker_link.AwaitHeld(1000);
  shop.broker_link.Break();
  EXPECT_THAT(repeated.Wait(), IsUnknown());
}

TEST_F(ProducerTest, AddsTheTraceContextWhereItMay) {
  Instance& shop = Open();
  const Json own = {{"traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}};
  Json many;
  for (int i = 0; i < 127; ++i) many[absl::StrCat("p", i)] = "";
  shop.Send({Order("sent")}, Traced()).OrThrow();
  shop.Commit(Place("guarded"), Traced());
  AwaitBodies(2);
  shop.Send(
          {With(Order("own"), {{"properties", own}}), With(Order("full"), {{"properties", many}})},
          Traced())
      .OrThrow();
  shop.Send({Order("untraced")}).OrThrow();

  const std::vector<Json> messages = Messages();
  ASSERT_EQ(messages.size(), 5);
  for (const Json& traced : {messages[0], messages[1]}) {
    EXPECT_THAT(traced["properties"].value("traceparent", ""), HasSubstr(kTraceId));
    EXPECT_EQ(traced["properties"].value("tracestate", ""), kTraceState);
  }
  EXPECT_EQ(messages[2]["properties"], own);
  EXPECT_EQ(messages[3]["properties"], many);
  EXPECT_THAT(messages[4].dump(), Not(HasSubstr(kTraceId)));
}

}  // namespace
}  // namespace escrow::conformance
