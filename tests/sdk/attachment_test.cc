// Subscriptions that are temporary or exclusive, or have their messages returned on a disconnect.
#include "tests/sdk/fixture.h"

namespace escrow::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

class AttachmentTest : public SdkTest {
 protected:
  Handler Collect() {
    return [this](const Delivery& delivery) {
      handled.Add(delivery.body());
      return Ack();
    };
  }
  [[nodiscard]] bool WaitForGroups(int count) const {
    return WaitUntil([&] {
      const v1::Reply listed = Ask(v1::Command::kListGroups, v1::ListGroupsRequest());
      return listed.list_groups().groups_size() == count;
    });
  }

  Gate gate;
  Collected<std::string> handled;
  Collected<absl::Status> errors;
  Producer producer = NewProducer();
  Consumer consumer = NewConsumer({.brokers = {proxy.address()}});
};

TEST_F(AttachmentTest, ATemporaryTopicTakesRepliesUntilItsSubscriptionIsClosed) {
  const std::string replies = NewTemporaryTopicName();
  Subscription subscription = consumer.Subscribe(replies, {.linger = 1h}, Collect()).value();
  EXPECT_THAT(producer.Send({.topic = replies, .body = "pong"}), Succeeds());
  ASSERT_TRUE(handled.WaitFor(1));
  EXPECT_THAT(NewConsumer().Subscribe(replies, {}, Collect()), FailsAs(ErrorKind::kInUse, "owner"));
  EXPECT_THAT(subscription.Close(), Succeeds());
  EXPECT_THAT(producer.Send({.topic = replies}), FailsAs(ErrorKind::kTopicNotFound, "temporary"));
  EXPECT_TRUE(WaitForGroups(0));
}

TEST_F(AttachmentTest, AnExclusiveSubscriptionAttachesAgainWhileItsHandlerIsBusy) {
  const SubscribeOptions options{.max_prefetch = 0, .exclusive = true, .linger = 1h};
  Subscription subscription = consumer
                                  .Subscribe("orders", options,
                                             [&](const Delivery&) {
                                               gate.Pass();
                                               return Ack();
                                             })
                                  .value();
  ASSERT_THAT(producer.Send(Order("slow")), Succeeds());
  ASSERT_TRUE(gate.WaitForArrivals(1));
  proxy.RefuseConnections();
  proxy.Cut();
  ASSERT_TRUE(WaitUntil([&] { return !Billing().owners(0).connected(); }));
  Consumer rival = NewConsumer();
  EXPECT_THAT(rival.Subscribe("orders", options, Collect()), FailsAs(ErrorKind::kInUse, ""));
  EXPECT_THAT(rival.Pull("orders"), FailsAs(ErrorKind::kInUse, "exclusive"));
  proxy.Heal();
  EXPECT_TRUE(WaitUntil([&] { return Billing().owners(0).connected(); }));
  gate.Open();
  EXPECT_THAT(subscription.Close(), Succeeds());
  EXPECT_THAT(rival.Subscribe("orders", options, Collect()), Succeeds());
}

TEST_F(AttachmentTest, ASubscriptionThatWasAwayForTooLongSaysThatItHasEnded) {
  Subscription subscription =
      consumer
          .Subscribe("orders", {.on_error = errors.Sink(), .temporary = true, .linger = 1ms},
                     Collect())
          .value();
  EXPECT_THAT(subscription.status(), Succeeds());
  proxy.RefuseConnections();
  proxy.Cut();
  ASSERT_TRUE(WaitForGroups(0));
  proxy.Heal();
  ASSERT_TRUE(WaitUntil([&] { return !subscription.status().ok(); }));
  EXPECT_THAT(subscription.Close(), Succeeds());
  EXPECT_THAT(errors.values(),
              ::testing::Contains(FailsAs(ErrorKind::kGroupNotFound, "has ended")));
  EXPECT_TRUE(WaitForGroups(0));
}

TEST_F(AttachmentTest, ASubscriptionThatIsRefusedLeavesNoTemporaryGroup) {
  EXPECT_THAT(
      consumer.Subscribe("orders", {.filter = Filter::Sql("("), .temporary = true, .linger = 1h},
                         Collect()),
      FailsAs(ErrorKind::kInvalidFilter, ""));
  EXPECT_TRUE(WaitForGroups(0));
  EXPECT_THAT(consumer.Subscribe("orders", {.linger = 2h}, Collect()),
              FailsAs(ErrorKind::kInvalidArgument, "linger"));
}

TEST_F(AttachmentTest, WhatWasOnlyFetchedAheadOfADisconnectDoesNotCountAsDelivered) {
  Collected<std::string> counted;
  const auto handle = [&](const Delivery& delivery) {
    counted.Add(delivery.body() + std::to_string(delivery.delivery_count()));
    if (delivery.body() == "slow") gate.Pass();
    return Ack();
  };
  const auto subscription =
      consumer.Subscribe("orders", {.lease = 1h, .return_on_disconnect = true}, handle);
  // It fetches ahead once its handlers have been quick.
  ASSERT_THAT(producer.SendBatch(std::vector(20, Order("quick"))), Succeeds());
  ASSERT_TRUE(WaitUntil([&] { return Billing().lag() == 0 && Billing().waiting_pulls() == 1; }));
  ASSERT_THAT(producer.SendBatch(std::vector{Order("slow"), Order("ahead")}), Succeeds());
  ASSERT_TRUE(gate.WaitForArrivals(1));
  proxy.RefuseConnections();
  proxy.Cut();
  ASSERT_TRUE(WaitUntil([&] { return Billing().leased() == 0; }));
  proxy.Heal();
  ASSERT_TRUE(WaitUntil([&] { return Billing().leased() > 0; }));
  gate.Open();
  ASSERT_TRUE(WaitUntil([&] { return Billing().lag() == 0; }));
  const std::vector<std::string> all = counted.values();
  EXPECT_THAT(std::vector(all.begin() + 20, all.end()), ElementsAre("slow1", "ahead1"));
}

}  // namespace
}  // namespace escrow::testing
