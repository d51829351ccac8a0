// An access key's quotas refuse its new work, and nothing else.
#include "broker/api/quotas.h"

#include "common/units.h"
#include "tests/broker/host/sdk_client.h"
#include "tests/broker/resources/raw_call.h"

namespace escrow::testing {
namespace {

class Quotas : public AccessTest {
 protected:
  void GiveShop(const std::string& quota) const {
    WriteKeys(KeyEntry("shop", kShopRights + quota) +
              KeyEntry("kiosk", "producer_group = 'kiosk'\nproduce = ['orders']"));
    Reload();
  }

  static Headers AsShopsRocketMqClient() {
    const std::string time = absl::FormatTime("%Y%m%dT%H%M%SZ", absl::Now(), absl::UTCTimeZone());
    return {{"x-mq-client-id", "raw"},
            {"x-mq-date-time", time},
            {"authorization", "MQv2-HMAC-SHA1 Credential=shop, Signature=" +
                                  HexHmac(EVP_sha1(), SecretOf("shop"), time)}};
  }

  static std::string Commit(const std::string& id) {
    return "decide { id: '" + id + "' outcome: OUTCOME_COMMIT }";
  }

  const std::string send_ = "send { messages { topic: 'orders' } }";
  const std::string pull_ = "pull { group: 'billing' topic: 'orders' }";
  const RawClient rocketmq_{broker.address(), AsShopsRocketMqClient()};
};

TEST_F(Quotas, Connections) {
  std::optional<Stream> first(std::in_place, channel, As("shop"));
  const std::string half =
      first->Ask("prepare { group: 'shop' messages { topic: 'orders' } }").prepare().id();
  GiveShop("max_connections = 1");
  const auto open_another = [&] { return RawCall(channel, kSession, "", As("shop")).Finish(); };
  EXPECT_THAT(open_another().error_message(),
              HasSubstr("'shop' is at its max_connections quota of 1"));
  EXPECT_THAT(RawCall(channel, kRocketMq + "Telemetry", "", AsShopsRocketMqClient())
                  .Finish()
                  .error_message(),
              HasSubstr("max_connections"));
  Do("kiosk", send_);

  // Pulls outside of streams may wait on as many connections.
  const RawCall waiting(
      channel, "/escrow.v1.Broker/Pull",
      WireOf<v1::PullRequest>("group: 'billing' topic: '%DLQ%billing' wait_ms: 300000"),
      As("shop"));
  EXPECT_TRUE(RawCall(channel, "/escrow.v1.Broker/Decide",
                      FromText<v1::Command>(Commit(half)).decide().SerializeAsString(), As("shop"))
                  .Finish()
                  .ok());
  EXPECT_THAT(rocketmq_.Receive(kAsSimple).status.message(), HasSubstr("max_connections"));

  first.reset();
  EXPECT_TRUE(WaitUntil([&] { return open_another().ok(); }));
}

TEST_F(Quotas, UndecidedTransactionsOfBothProtocolsCountTogether) {
  GiveShop("max_undecided = 2");
  PrepareAs("kiosk", "kiosk", "orders");
  const std::string native = PrepareAs("shop", "shop", "orders");
  const std::string other = rocketmq_.Send(Half("A")).entries(0).transaction_id();
  const auto is_at_quota = IsRefusedAs(v1::Error::LIMIT_REACHED, "max_undecided quota of 2");
  EXPECT_THAT(Ask("shop", "prepare { group: 'shop' messages { topic: 'orders' } }"), is_at_quota);
  EXPECT_THAT(rocketmq_.Send(Half("B")).status().message(), HasSubstr("max_undecided"));
  const std::string producer =
      Do("shop", "register_producer { group: 'shop' }").register_producer().producer_id();
  const auto stage = [&](const std::string& then) {
    return Ask("shop", "stage { id: '" + producer +
                           "-1' messages { topic: 'orders' } then: " + then + " }");
  };
  EXPECT_THAT(stage("STAY_OPEN"), is_at_quota);

  EXPECT_THAT(stage("COMMIT"), IsServed());
  EXPECT_EQ(rocketmq_.Send(Half("A")).entries(0).transaction_id(), other);
  PrepareAs("kiosk", "kiosk", "orders");
  Do("shop", send_);
  Do("shop", Commit(native));
  EXPECT_EQ(rocketmq_.End(other, "COMMIT").code(), rmq::OK);
  PrepareAs("shop", "shop", "orders");
}

TEST_F(Quotas, BytesOverTheRateRefuseSendsAndPullsButNoDecisionOrAck) {
  const std::string native = PrepareAs("shop", "shop", "orders");
  const std::string other = rocketmq_.Send(Half("A")).entries(0).transaction_id();
  Do("kiosk", "send { messages { topic: 'orders' body: '" + std::string(200 * kKiB, 'x') + "' } }");
  GiveShop("max_bytes_per_second = '1KiB'");
  const std::string receipt = Do("shop", pull_).pull().deliveries(0).receipt();

  const auto is_over_quota =
      IsRefusedAs(v1::Error::RETRY_LATER, "max_bytes_per_second quota of 1KiB");
  EXPECT_THAT(Ask("shop", send_), is_over_quota);
  EXPECT_THAT(Ask("shop", pull_), is_over_quota);
  EXPECT_EQ(rocketmq_.Send(Order("B")).status().code(), rmq::TOO_MANY_REQUESTS);
  EXPECT_THAT(rocketmq_.Receive(kAsSimple).status.message(), HasSubstr("max_bytes_per_second"));

  EXPECT_EQ(Do("shop", "ack { receipts: '" + receipt + "' }").ack().refusals_size(), 0);
  Do("shop", Commit(native));
  EXPECT_EQ(rocketmq_.End(other, "COMMIT").code(), rmq::OK);
  Do("kiosk", send_);
  GiveShop("");
  Do("shop", send_);
}

TEST_F(Quotas, AProducerOverTheRateIsSlowedDownAndKeepsItsOrder) {
  constexpr int kOrders = 300;
  GiveShop("max_bytes_per_second = '100KiB'");
  ConnectionOptions connection = Patiently();
  connection.access_key = "shop";
  connection.secret = SecretOf("shop");
  Producer producer =
      Producer::Connect({.brokers = {broker.address()}, .group = "shop", .connection = connection})
          .value();
  const auto began = std::chrono::steady_clock::now();
  for (int i = 0; i < kOrders; ++i) {
    ASSERT_THAT(producer.SendAsync(NumberedOrder(i, kKiB),
                                   [](const auto& sent) { EXPECT_THAT(sent, Succeeds()); }),
                Succeeds());
  }
  ASSERT_THAT(producer.Close(kPatience), Succeeds());
  EXPECT_GT(std::chrono::steady_clock::now() - began, std::chrono::milliseconds(1900));

  GiveShop("");
  const v1::PullResponse all =
      Do("shop", "pull { group: 'billing' topic: 'orders' max_messages: 999 }").pull();
  ASSERT_EQ(all.deliveries_size(), kOrders);
  for (int i = 0; i < kOrders; ++i)
    ASSERT_EQ(all.deliveries(i).stored().message().tag(), std::to_string(i));
}

TEST(SessionQuota, ASendThatDoesNotSetAfterCannotOvertakeARefusedOneEither) {
  const api::AccessKey key{.max_bytes_per_second = kKiB,
                           .principal = std::make_shared<const v1::Principal>()};
  api::KeyUsage usage;
  api::SessionQuota quota(usage);
  const auto is_admitted = [&](std::uint64_t request_id, std::size_t bytes, int at_ms) {
    v1::Command command;
    command.set_request_id(request_id);
    command.mutable_send()->add_messages()->mutable_body()->resize(bytes);
    return !quota.Admit(key, command, "peer", core::Deadline(core::Millis(at_ms)));
  };
  EXPECT_TRUE(is_admitted(1, kKiB, 0));
  EXPECT_FALSE(is_admitted(2, 1, 0));
  // By now the bucket has room.
  EXPECT_FALSE(is_admitted(3, 1, 500));
  EXPECT_TRUE(is_admitted(2, 1, 500));
  EXPECT_FALSE(is_admitted(4, 1, 500));
  EXPECT_TRUE(is_admitted(3, 1, 500));
  // The client has given up on 4.
  EXPECT_TRUE(is_admitted(5, 1, 1500));
}

TEST_F(Quotas, AMistakenOneIsRefusedWithItsLine) {
  for (const std::string quota :
       {"max_connections = 0", "max_undecided = '5'", "max_bytes_per_second = 5"}) {
    WriteKeys(KeyEntry("shop", quota));
    Reload("line 3: give " + quota.substr(0, quota.find(' ')));
  }
}

}  // namespace
}  // namespace escrow::testing
