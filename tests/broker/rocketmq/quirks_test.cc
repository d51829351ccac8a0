// What the Java, Go, Python, C#, Rust and C++ clients depend on, as seen on the wire.
#include "escrow/consumer.h"
#include "tests/broker/rocketmq/raw_client.h"

namespace escrow::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

v1::TransactionInfo InfoOn(const BrokerProcess& broker, const std::string& id) {
  return CallUnary(broker.address(), &v1::Admin::Stub::GetTransaction, "id: '" + id + "'")
      .response.transaction();
}

RawClient WithCredential(const BrokerProcess& broker, const std::string& credential) {
  return RawClient(broker, {{"x-mq-client-id", "raw"},
                            {"authorization", "MQv2-HMAC-SHA1 Credential=" + credential +
                                                  ", SignedHeaders=x-mq-date-time, Signature=0"}});
}

TEST(RocketMqWire, ARouteEchoesTheAddressAndListsOnlyTypesThatAllClientsKnow) {
  const BrokerProcess broker;
  const rmq::QueryRouteResponse route = RawClient(broker).Route("orders");
  EXPECT_EQ(route.status().code(), rmq::OK);
  ASSERT_EQ(route.message_queues_size(), 1);
  const rmq::MessageQueue& queue = route.message_queues(0);
  EXPECT_EQ(queue.permission(), rmq::MessageQueue::READ_WRITE);
  EXPECT_EQ(queue.broker().endpoints().addresses(0).host(), "behind.nat.test");
  EXPECT_THAT(queue.accept_message_types(),
              ElementsAre(rmq::NORMAL, rmq::FIFO, rmq::DELAY, rmq::TRANSACTION));
  EXPECT_EQ(RawClient(broker).Route("no spaces").status().code(), rmq::ILLEGAL_TOPIC);
  EXPECT_EQ(RawClient(broker, {}).Route("orders").status().code(), rmq::CLIENT_ID_REQUIRED);
}

TEST(RocketMqWire, NoSettingLeadsAClientAwayFromTheAddressThatItCameBy) {
  const BrokerProcess broker({"--advertise=[::1]:9", "--client-address=classic.test:9"});
  const rmq::QueryRouteResponse route = RawClient(broker).Route("orders");
  EXPECT_THAT(route.message_queues(0).broker().endpoints().addresses(),
              ElementsAre(::testing::Property(&rmq::Address::host, "behind.nat.test")));
}

TEST(RocketMqWire, WithoutAutoCreationUnknownNamesAreNotFound) {
  const BrokerProcess broker({"--no-auto-create"});
  const RawClient client(broker);
  EXPECT_EQ(client.Route("orders").status().code(), rmq::TOPIC_NOT_FOUND);
  CallUnary(broker.address(), &v1::Admin::Stub::CreateTopic, "name: 'orders'");
  EXPECT_EQ(client.Route("orders").status().code(), rmq::OK);
  EXPECT_EQ(client.Receive(kAsSimple).status.code(), rmq::CONSUMER_GROUP_NOT_FOUND);
}

TEST(RocketMqWire, SettingsComeBackWithWhatEachLanguageNeeds) {
  const BrokerProcess broker;
  CallUnary(broker.address(), &v1::Admin::Stub::ConfigureGroup,
            "group: 'billing' settings { max_attempts: 4 back_off { delays_ms: [2000, 9000] } }");
  const RawClient client(broker);
  RawClient::Telemetry stream(client);
  const auto settings_of = [&](const std::string& own, const std::string& language) {
    const auto answer = stream.Exchange(own + " user_agent { language: " + language + " }");
    EXPECT_EQ(answer.status().code(), rmq::OK);
    return answer.settings();
  };
  const auto cpp =
      settings_of("publishing { topics { resource_namespace: 'a' name: 'b' } }", "CPP");
  EXPECT_EQ(cpp.publishing().topics(0).resource_namespace(), "a");
  EXPECT_EQ(cpp.publishing().max_body_size(), 4 << 20);
  EXPECT_EQ(cpp.backoff_policy().max_attempts(), 3);
  EXPECT_TRUE(cpp.backoff_policy().has_exponential_backoff());

  const std::string billing = "subscription { group { name: 'billing' } }";
  const auto python = settings_of(billing, "PYTHON");
  EXPECT_EQ(python.subscription().receive_batch_size(), 32);
  EXPECT_GT(python.subscription().long_polling_timeout().seconds(), 0);
  EXPECT_EQ(python.backoff_policy().max_attempts(), 4);
  EXPECT_EQ(python.backoff_policy().customized_backoff().next(1).seconds(), 9);
  EXPECT_EQ(settings_of(billing, "NODE_JS").backoff_policy().exponential_backoff().max().seconds(),
            9);
  const auto misnamed = settings_of("subscription { group { name: '?' } }", "JAVA");
  EXPECT_EQ(misnamed.backoff_policy().customized_backoff().next_size(), 1);
  EXPECT_TRUE(stream.Close().ok());
}

TEST(RocketMqWire, ATelemetryStreamCountsAsAConnection) {
  const BrokerProcess broker({"--max-connections=1"});
  const RawClient client(broker);
  const RawClient::Telemetry first(client);
  EXPECT_THAT(RawClient::Telemetry(client).Close().error_message(), HasSubstr("--max-connections"));
}

TEST(RocketMqWire, ABatchIsSentWholeAndOnceAndArrivesWithWhatClientsInsistOn) {
  const BrokerProcess broker;
  const RawClient client(broker);
  // Java stamps each try anew.
  for (const std::string born :
       {"born_timestamp { seconds: 1 }", "born_timestamp { seconds: 2 }"}) {
    const auto sent = client.Send(Order("A", "delivery_attempt: 77") + Order("B", born));
    EXPECT_EQ(sent.status().code(), rmq::OK);
    ASSERT_EQ(sent.entries_size(), 2);
    EXPECT_EQ(sent.entries(1).message_id(), "B");
    EXPECT_EQ(sent.entries(1).offset(), 1);
  }
  const auto refused = client.Send(Order("C") + Order(""));
  EXPECT_EQ(refused.status().code(), rmq::ILLEGAL_MESSAGE_ID);
  EXPECT_EQ(refused.entries(0).status().code(), rmq::ILLEGAL_MESSAGE_ID);

  const RawClient::Received received = client.Receive(kAsSimple);
  ASSERT_EQ(received.messages.size(), 2);
  EXPECT_EQ(received.first().body_digest().type(), rmq::Digest::MD5);
  EXPECT_EQ(received.first().body_digest().checksum(), "900150983CD24FB0D6963F7D28E17F72");
  EXPECT_EQ(received.first().delivery_attempt(), 1);
  EXPECT_GT(received.first().born_timestamp().seconds(), 0);
  EXPECT_EQ(received.messages[1].system_properties().body_encoding(),
            rmq::SystemProperties::IDENTITY);
}

TEST(RocketMqWire, WithoutMd5TheDigestIsThereAndHasNoType) {
  const BrokerProcess broker(
      {}, {"env", "LD_PRELOAD=" ESCROW_WITHOUT_MD5, "ASAN_OPTIONS=verify_asan_link_order=0"});
  const RawClient client(broker);
  client.Send(Order("A"));
  const RawClient::Received received = client.Receive(kAsSimple);
  EXPECT_TRUE(received.first().has_body_digest());
  EXPECT_EQ(received.first().body_digest().ShortDebugString(), "");
}

// Sends a body of 4 MiB that shrinks well, and gives what a client in that language receives.
RawClient::Received ReceiveLargeAs(const BrokerProcess& broker, const std::string& language) {
  const RawClient client(broker, {{"x-mq-client-id", "raw"}, {"x-mq-language", language}});
  const std::string large = "messages { topic { name: '" + language + "' } body: '" +
                            std::string(4 << 20, 'x') +
                            "' system_properties { message_id: 'large' } }";
  EXPECT_EQ(client.Send(large).status().code(), rmq::OK);
  return client.Receive(kAsSimple, language);
}

TEST(RocketMqWire, NoClientIsSentMoreThanItCanReceiveOrDecompress) {
  const BrokerProcess broker;
  EXPECT_EQ(ReceiveLargeAs(broker, "JAVA").messages.at(0).body().size(), 4 << 20);

  const RawClient::Received dotnet = ReceiveLargeAs(broker, "DOTNET");
  EXPECT_EQ(dotnet.first().message_id(), "large");
  EXPECT_EQ(dotnet.first().body_encoding(), rmq::SystemProperties::GZIP);
  EXPECT_LT(dotnet.messages.at(0).ByteSizeLong(), 1 << 20);

  EXPECT_EQ(ReceiveLargeAs(broker, "RUST").messages.size(), 0);
  const RawClient::Received dead = RawClient(broker).Receive(kAsSimple, "%DLQ%billing");
  EXPECT_EQ(dead.first().dead_letter_queue().topic(), "RUST");
  EXPECT_EQ(dead.messages.at(0).body().size(), 4 << 20);
}

TEST(RocketMqWire, WhatIsNotServedOrNotLegalIsRefusedByItsCode) {
  const BrokerProcess broker;
  const RawClient client(broker);
  const std::vector<std::pair<std::string, rmq::Code>> sends = {
      {"", rmq::BAD_REQUEST},
      {Order("A", "body_encoding: GZIP"), rmq::BAD_REQUEST},
      {Order("A", "", "RMQ_SYS_TRANS_HALF_TOPIC"), rmq::ILLEGAL_TOPIC},
      {Order("A", "tag: 'a|b'"), rmq::ILLEGAL_MESSAGE_TAG},
      {Order("A", "message_group: '" + std::string(257, 'g') + "'"), rmq::ILLEGAL_MESSAGE_GROUP},
      {Order("A", "keys: '" + std::string(33'000, 'k') + "'"), rmq::MESSAGE_PROPERTIES_TOO_LARGE},
      {Order("A", "delivery_timestamp { seconds: 9223372036854775807 }"),
       rmq::ILLEGAL_DELIVERY_TIME},
      {Order("A", "message_type: LITE"), rmq::UNSUPPORTED},
      {Order("A", "message_type: PRIORITY"), rmq::UNSUPPORTED},
      {Half("A") + Half("B"), rmq::BAD_REQUEST}};
  for (const auto& [request, code] : sends) {
    EXPECT_EQ(client.Send(request).status().code(), code) << request.substr(0, 200);
  }
  EXPECT_THAT(client.Call<rmq::Notice>("SyncLiteSubscription", "").status().message(),
              HasSubstr("no lite topics"));
  EXPECT_EQ(client.End("", "COMMIT").code(), rmq::INVALID_TRANSACTION_ID);
  EXPECT_EQ(client.End("0123456789abcdef-1", "ROLLBACK").code(), rmq::INVALID_TRANSACTION_ID);
  EXPECT_EQ(client.Receive("invisible_duration { seconds: -1 }").status.code(),
            rmq::ILLEGAL_INVISIBLE_TIME);
  EXPECT_EQ(
      client.Receive(std::string(kAsSimple) + "filter_expression { type: SQL }").status.code(),
      rmq::ILLEGAL_FILTER_EXPRESSION);
}

TEST(RocketMqWire, TheAccessKeyAndTheTopicMakeTheProducerGroup) {
  const BrokerProcess broker;
  const auto group_of = [&](const std::string& credential) {
    const auto sent = WithCredential(broker, credential).Send(Half("A"));
    return InfoOn(broker, sent.entries(0).transaction_id()).group();
  };
  EXPECT_EQ(group_of("shop//Rocketmq"), "rmq|shop|orders");
  EXPECT_EQ(group_of("shop/eu/RocketMQ"), "rmq|shop|orders");
  EXPECT_EQ(group_of(""), "rmq||orders");
  EXPECT_THAT(group_of("a+b"), ::testing::StartsWith("rmq%a_b|orders%"));
  EXPECT_NE(group_of("a+b"), group_of("a=b"));
  EXPECT_NE(group_of(std::string(200, 'k') + "1"), group_of(std::string(200, 'k') + "2"));

  const auto sent = WithCredential(broker, "shop").Send(Half("B"));
  EXPECT_EQ(
      WithCredential(broker, "returns").End(sent.entries(0).transaction_id(), "ROLLBACK").code(),
      rmq::INVALID_TRANSACTION_ID);
}

TEST(RocketMqWire, AnAnswerWithoutSourceCountsAsOneAndResolutionZeroLeavesTheHalfOpen) {
  const BrokerProcess broker({"--check-after=1ms", "--check-interval=1h"});
  const RawClient go(broker);
  RawClient::Telemetry stream(go);
  stream.Exchange("publishing {} user_agent { language: GOLANG }");
  const std::string id = go.Send(Half("A")).entries(0).transaction_id();
  EXPECT_EQ(stream.NextCheck().transaction_id(), id);
  EXPECT_EQ(go.End(id, "0").code(), rmq::OK);
  EXPECT_EQ(InfoOn(broker, id).wait_reason(), v1::WAIT_REASON_UNKNOWN);
  EXPECT_EQ(go.End(id, "COMMIT").code(), rmq::OK);
  EXPECT_EQ(InfoOn(broker, id).decision().decider(), v1::DECIDER_CHECK);
  // C# dies of any other status, and another producer may have answered first.
  EXPECT_EQ(go.End(id, "COMMIT").code(), rmq::OK);
}

TEST(RocketMqWire, AfterARestartARouteQueryNamesTheTopicThatSettingsOmit) {
  BrokerProcess broker({"--check-after=1h"});
  const std::string own_wait = "orphaned_transaction_recovery_duration { nanos: 1000000 }";
  const std::string id = RawClient(broker).Send(Half("A", own_wait)).entries(0).transaction_id();
  broker.Kill();
  broker.Start();
  const RawClient rust(broker);
  RawClient::Telemetry stream(rust);
  const auto opened_at = std::chrono::steady_clock::now();
  stream.Exchange("publishing {}");
  rust.Route("orders");
  const auto check = stream.NextCheck();
  EXPECT_EQ(check.transaction_id(), id);
  EXPECT_EQ(check.message().system_properties().message_type(), rmq::TRANSACTION);
  // Python would drop a check that came before its start-up had ended.
  EXPECT_GE(std::chrono::steady_clock::now() - opened_at, std::chrono::milliseconds(499));
  EXPECT_EQ(broker.Stop(), 0);
  EXPECT_EQ(stream.Close().error_code(), grpc::StatusCode::UNAVAILABLE);
}

TEST(RocketMqWire, AnEmptyPollWaitsAndEndsBeforeItsDeadline) {
  const BrokerProcess broker;
  const RawClient client(broker);
  constexpr std::chrono::seconds kDeadline{3};
  // Rust's deadline is its polling time, and Go sends none.
  for (const std::string poll : {"long_polling_timeout { seconds: 3 }", ""}) {
    const auto began = std::chrono::steady_clock::now();
    EXPECT_EQ(client.Receive(kAsSimple + poll, "orders", kDeadline).status.code(),
              rmq::MESSAGE_NOT_FOUND);
    EXPECT_GE(std::chrono::steady_clock::now() - began, std::chrono::seconds(1));
  }
}

TEST(RocketMqWire, EveryHandleGetsAnEntryAndAStaleOneStopsTheRetries) {
  const BrokerProcess broker;
  const RawClient client(broker);
  client.Send(Order("A"));
  const std::string stale =
      client.Receive("invisible_duration { nanos: 1000000 }").first().receipt_handle();
  const std::string fresh = client.Receive(kAsPush).first().receipt_handle();

  const auto changed =
      client.Call<rmq::ChangeInvisibleDurationRequest, rmq::ChangeInvisibleDurationResponse>(
          "ChangeInvisibleDuration", "receipt_handle: '" + stale + "'");
  EXPECT_EQ(changed.status().code(), rmq::INVALID_RECEIPT_HANDLE);
  EXPECT_EQ(changed.receipt_handle(), stale);
  EXPECT_EQ(client.Ack({"nonsense"}).status().code(), rmq::INVALID_RECEIPT_HANDLE);
  for (const std::string& handle : {stale, fresh, fresh}) {
    EXPECT_EQ(client
                  .Call<rmq::ForwardMessageToDeadLetterQueueRequest>(
                      "ForwardMessageToDeadLetterQueue", "receipt_handle: '" + handle + "'")
                  .status()
                  .code(),
              rmq::OK);
  }
  const RawClient::Received dead = client.Receive(kAsSimple, "%DLQ%billing");
  ASSERT_EQ(dead.messages.size(), 1);
  EXPECT_EQ(dead.first().dead_letter_queue().topic(), "orders");

  const auto acked = client.Ack({"nonsense", dead.first().receipt_handle()});
  EXPECT_EQ(acked.status().code(), rmq::MULTIPLE_RESULTS);
  EXPECT_EQ(acked.entries(0).status().code(), rmq::INVALID_RECEIPT_HANDLE);
  EXPECT_EQ(acked.entries(1).status().code(), rmq::OK);
}

TEST(RocketMqWire, TheNativeSdkSeesWhatTheClientSaidOfItsMessage) {
  const BrokerProcess broker;
  RawClient(broker).Send(Order("A", "born_host: 'till-7' message_group: 'customer-3'"));
  Consumer consumer = Consumer::Connect({.brokers = {broker.address()},
                                         .group = "audit",
                                         .connection = {.connect_timeout = kPatience,
                                                        .request_timeout = kPatience}})
                          .value();
  const StoredMessage message = consumer.Pull("orders").value().deliveries.at(0).message();
  EXPECT_EQ(message.body, "abc");
  EXPECT_EQ(message.ordering_key, "customer-3");
  EXPECT_EQ(message.origin.value().message_id, "A");
  EXPECT_EQ(message.origin.value().born_host, "till-7");
}

}  // namespace
}  // namespace escrow::testing
