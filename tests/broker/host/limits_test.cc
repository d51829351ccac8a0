// Each stated limit, met through the wire and so without the SDKs' own checks.
#include <atomic>
#include <csignal>

#include "common/units.h"
#include "tests/broker/host/sdk_client.h"
#include "tests/broker/host/wire_client.h"

namespace escrow::testing {
namespace {

using ::testing::HasSubstr;
using Broker = v1::Broker::Stub;

// `text` that many times, with each # replaced by the rank.
std::string Times(int count, const std::string& text) {
  std::string all;
  for (int i = 0; i < count; ++i) {
    std::string one = text;
    if (const auto mark = one.find('#'); mark != std::string::npos) {
      one.replace(mark, 1, std::to_string(i));
    }
    all += one;
  }
  return all;
}

std::string MessageWith(const std::string& fields) {
  return "messages { topic: 'orders' " + fields + " } ";
}

std::string BodyOf(std::size_t size) { return "body: '" + std::string(size, 'x') + "'"; }

grpc::Status StatusAfterFrame(const BrokerProcess& broker, const v1::ClientFrame& frame) {
  Broker stub(ChannelTo(broker.address()));
  PatientContext context;
  const auto stream = stub.Session(&context);
  stream->WriteLast(frame, {});
  for (v1::ServerFrame replies; stream->Read(&replies);) {
  }
  return stream->Finish();
}

TEST(LimitsTest, AMessageOrRequestAtItsLimitIsTakenAndOneOverIsRefused) {
  const BrokerProcess broker;
  const auto error_of = [&](const std::string& request) {
    return CallUnary(broker.address(), &Broker::Send, request).status.error_message();
  };
  struct Limit {
    std::string at, over, named;
  };
  const std::string property = "properties { key: 'k#' }";
  const std::string largest = MessageWith(BodyOf(4 * kMiB));
  const std::string longest_tag = "tag: '" + std::string(32 * kKiB, 't') + "'";
  const std::vector<Limit> limits = {
      {largest, MessageWith(BodyOf(4 * kMiB + 1)), "4MiB"},
      {MessageWith(Times(128, property)), MessageWith(Times(129, property)), "properties"},
      {MessageWith(Times(128, "keys: '#' ")), MessageWith(Times(129, "keys: '#' ")), "keys"},
      {MessageWith(longest_tag), MessageWith(longest_tag + " keys: 'k'"), "32KiB"},
      {Times(1024, MessageWith("")), Times(1025, MessageWith("")), "1024"},
      {largest + largest, largest + largest + MessageWith(BodyOf(1)), "8MiB"}};
  for (const Limit& limit : limits) {
    EXPECT_EQ(error_of(limit.at), "") << limit.named;
    EXPECT_THAT(error_of(limit.over), HasSubstr(limit.named));
  }
  const auto orders = CallUnary(broker.address(), &v1::Admin::Stub::GetTopic, "name: 'orders'");
  EXPECT_EQ(orders.response.topic().messages(), 4 + 1024 + 2);
}

TEST(LimitsTest, AFrameWithTooManyCommandsOrBytesEndsItsStream) {
  const BrokerProcess broker;
  auto frame = FromText<v1::ClientFrame>(Times(16384, "commands { cancel {} }"));
  EXPECT_TRUE(StatusAfterFrame(broker, frame).ok());
  frame.add_commands();
  EXPECT_THAT(StatusAfterFrame(broker, frame).error_message(), HasSubstr("at most 16384"));
  frame.Clear();
  frame.add_commands()->mutable_send()->add_messages()->mutable_body()->resize(16 * kMiB);
  EXPECT_THAT(StatusAfterFrame(broker, frame).error_message(), HasSubstr("16777216"));
}

TEST(LimitsTest, CountsAreRefusedAtTheirFlags) {
  const BrokerProcess broker(
      {"--max-pending-per-group=1", "--max-pending=2", "--max-topics=1", "--max-groups=1"});
  const auto prepare = [&](const std::string& group) {
    return CallUnary(broker.address(), &Broker::Prepare, MessageWith("") + "group: '" + group + "'")
        .status.error_message();
  };
  Producer producer = ProducerOf(broker);
  Prepared half = producer.Prepare({.topic = "orders"}).value();
  EXPECT_THAT(producer.Prepare({.topic = "orders"}),
              FailsAs(ErrorKind::kLimitReached, "group shop"));
  EXPECT_EQ(prepare("second"), "");
  EXPECT_THAT(prepare("third"), HasSubstr("the broker is at its limit of 2"));
  EXPECT_THAT(half.Commit(), Succeeds());
  EXPECT_EQ(prepare("third"), "");

  EXPECT_THAT(producer.Send({.topic = "other"}), FailsAs(ErrorKind::kLimitReached, "--max-topics"));
  ConsumerOf(broker);
  EXPECT_THAT(CallUnary(broker.address(), &Broker::Pull, "group: 'g' topic: 'orders'")
                  .status.error_message(),
              HasSubstr("--max-groups"));
}

TEST(LimitsTest, AWaitingPullOverTheLimitIsRefusedAndTheOthersAreServed) {
  const BrokerProcess broker({"--max-waiting-pulls=2"});
  Broker stub(ChannelTo(broker.address()));
  PatientContext context;
  const auto stream = stub.Session(&context);
  stream->Write(FromText<v1::ClientFrame>(
      Times(3, "commands { request_id: # pull { group: 'g' topic: 'orders' wait_ms: 300000 } }")));
  v1::ServerFrame frame;
  ASSERT_TRUE(stream->Read(&frame));
  EXPECT_EQ(frame.replies(0).request_id(), 2);
  EXPECT_THAT(frame.replies(0).error().message(), HasSubstr("2 waiting pulls"));
  ASSERT_THAT(ProducerOf(broker).Send({.topic = "orders"}), Succeeds());
  ASSERT_TRUE(stream->Read(&frame));
  EXPECT_EQ(frame.replies(0).pull().deliveries_size(), 1);
  context.TryCancel();
}

TEST(LimitsTest, AClientOverTheLimitIsToldSoAndAnOperatorStillGetsIn) {
  const BrokerProcess broker({"--max-connections=2"});
  Producer first = ProducerOf(broker);
  Producer second = ProducerOf(broker);
  const auto connect = [&] {
    return Producer::Connect(
        {.brokers = {broker.address()}, .group = "shop", .connection = Patiently()});
  };
  EXPECT_THAT(connect(), FailsAs(ErrorKind::kUnavailable, "--max-connections"));
  EXPECT_TRUE(CallUnary(broker.address(), &v1::Admin::Stub::GetStatus, "").status.ok());
  EXPECT_THAT(first.Send({.topic = "orders"}), Succeeds());
  EXPECT_THAT(second.Close(), Succeeds());
  EXPECT_TRUE(WaitUntil([&] { return connect().ok(); }));
}

TEST(LimitsTest, SendsThatTogetherPassTheRequestMemoryAllArriveOnce) {
  constexpr int kProducers = 24;
  const BrokerProcess broker({"--request-memory=64MiB"});
  std::vector<Producer> producers;
  while (producers.size() < kProducers) producers.push_back(ProducerOf(broker));
  std::atomic<int> confirmed = 0;
  const Message large{.topic = "orders", .body = std::string(kMaxBodyBytes, 'x')};
  broker.Signal(SIGSTOP);
  for (Producer& producer : producers) {
    EXPECT_THAT(
        producer.SendAsync(large, [&](const auto& sent) { confirmed += sent.ok() ? 1 : 0; }),
        Succeeds());
  }
  broker.Signal(SIGCONT);
  for (Producer& producer : producers) EXPECT_THAT(producer.Close(kPatience), Succeeds());
  EXPECT_EQ(confirmed, kProducers);
  const auto orders = CallUnary(broker.address(), &v1::Admin::Stub::GetTopic, "name: 'orders'");
  EXPECT_EQ(orders.response.topic().messages(), kProducers);
}

}  // namespace
}  // namespace escrow::testing
