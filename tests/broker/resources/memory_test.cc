// What requests become once parsed stays within --request-memory.
#include <fstream>

#include "common/units.h"
#include "tests/broker/host/sdk_client.h"
#include "tests/broker/resources/raw_call.h"
#include "tests/support/cluster.h"

namespace escrow::testing {
namespace {

// Freed memory that a sanitizer sets aside would count as the broker's.
Words WithoutQuarantine() { return {"env", "ASAN_OPTIONS=quarantine_size_mb=1"}; }

std::size_t PeakMemoryOf(pid_t pid) {
  std::string status;
  std::getline(std::ifstream(absl::StrCat("/proc/", pid, "/status")), status, '\0');
  return std::stoul(status.substr(status.find("VmHWM:") + 6)) * kKiB;
}

std::string Field(int number, const std::string& content) {
  google::protobuf::UnknownFieldSet fields;
  fields.AddLengthDelimited(number, content);
  std::string wire;
  fields.SerializeToString(&wire);
  return wire;
}

// A million of them.
std::string EmptyFields(int number) {
  std::string wire = Field(number, "");
  for (int doublings = 0; doublings < 20; ++doublings) wire += wire;
  return wire;
}

// Nearly 8 KiB, and 500 KiB once parsed.
std::string LongFilter(int variant) {
  std::string sql = absl::StrCat("a=", variant);
  while (sql.size() < 8000) sql += "=b";
  return sql;
}

// Gives how many of the pulls were left waiting.
int WaitWithFilters(Stream& stream, int pulls, int variants) {
  for (int i = 0; i < pulls; ++i) {
    stream.Post(absl::StrCat("pull { group: 'g' topic: 'quiet' wait_ms: 300000 ad_hoc: true ",
                             "filter { sql: '", LongFilter(i % variants), "' } }"));
    const v1::Reply reply = stream.Ask("get_topic { name: 'quiet' }");
    if (!reply.has_error()) continue;
    EXPECT_THAT(reply, IsRefusedAs(v1::Error::LIMIT_REACHED, "--request-memory"));
    return i;
  }
  return pulls;
}

TEST(RequestMemory, MillionsOfEmptyPartsAreRefusedBeforeTheyAreParsed) {
  const BrokerProcess broker({}, WithoutQuarantine());
  const auto channel = ChannelTo(broker.address());
  const std::size_t before = PeakMemoryOf(broker.pid());
  const std::vector<std::pair<std::string, std::string>> requests = {
      {"/escrow.v1.Broker/Send", EmptyFields(2)},
      {"/escrow.v1.Broker/Send", Field(2, EmptyFields(4))},
      {"/escrow.v1.Broker/Ack", EmptyFields(1)},
      {"/escrow.v1.Admin/GetStatus", EmptyFields(15)},
      {kSession, EmptyFields(1)},
      {kSession, Field(1, Field(v1::Command::kSendFieldNumber, EmptyFields(2)))},
      {kRocketMq + "SendMessage", EmptyFields(1)},
      {kRocketMq + "AckMessage", EmptyFields(3)},
      {kRocketMq + "ReceiveMessage", EmptyFields(15)},
      {kRocketMq + "Telemetry", EmptyFields(15)}};
  for (const auto& [path, request] : requests) {
    const grpc::Status status = RawCall(channel, path, request).Finish();
    EXPECT_EQ(status.error_code(), grpc::INVALID_ARGUMENT) << path;
    EXPECT_THAT(status.error_message(), HasSubstr("over 64MiB of memory")) << path;
  }
  for (const std::string path :
       {"/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch",
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"}) {
    EXPECT_THAT(RawCall(channel, path, EmptyFields(15)).Finish().error_message(),
                HasSubstr("1KiB"));
  }
  EXPECT_LT(PeakMemoryOf(broker.pid()) - before, 64 * kMiB);
}

TEST(RequestMemory, ARequestAtEveryLimitIsNotTooMuchToParse) {
  const BrokerProcess broker({"--no-auto-create"});
  v1::Message message;
  message.set_topic("orders");
  message.mutable_body()->resize(7 * kKiB);
  for (int i = 0; i < 128; ++i) {
    message.add_keys("k");
    (*message.mutable_properties())[std::to_string(i)] = "";
  }
  std::string send;
  for (const std::string one = Field(2, message.SerializeAsString());
       send.size() < 1024 * one.size();) {
    send += one;
  }
  // That is found out after the limits have been checked.
  EXPECT_EQ(
      RawCall(ChannelTo(broker.address()), "/escrow.v1.Broker/Send", send).Finish().error_code(),
      grpc::NOT_FOUND);
}

TEST(RequestMemory, LongFiltersWaitWithinTheirShareAndLeaveRoomForOtherPulls) {
  const BrokerProcess broker({"--request-memory=64MiB"}, WithoutQuarantine());
  const auto channel = ChannelTo(broker.address());
  const std::size_t before = PeakMemoryOf(broker.pid());
  std::optional<Stream> greedy(std::in_place, channel, Headers());
  const int waiting = WaitWithFilters(*greedy, 200, 200);
  EXPECT_THAT(waiting, ::testing::AllOf(::testing::Gt(4), ::testing::Lt(40)));
  const std::string receive =
      absl::StrCat(kAsSimple, "filter_expression { type: SQL expression: '", LongFilter(-1), "' }");
  EXPECT_THAT(RawClient(broker).Receive(receive).status.message(), HasSubstr("--request-memory"));
  EXPECT_LT(PeakMemoryOf(broker.pid()) - before, 64 * kMiB);

  Stream plain(channel, {});
  plain.Post("pull { group: 'billing' topic: 'orders' wait_ms: 300000 }");
  EXPECT_THAT(plain.Ask("get_status {}"), IsServed());
  ASSERT_THAT(ProducerOf(broker).Send({.topic = "orders"}), Succeeds());
  EXPECT_EQ(plain.NextReply().pull().deliveries_size(), 1);

  // Their memory comes back, and equal filters are kept once.
  greedy.reset();
  EXPECT_TRUE(WaitUntil([&] {
    Stream again(channel, {});
    return WaitWithFilters(again, 2 * waiting, waiting / 2) == 2 * waiting;
  }));
}

TEST(RequestMemory, MoreFiltersThanCanBeTriedAtOnceAllGetTheirTurn) {
  constexpr int kGroups = 200;
  const BrokerProcess broker;
  ASSERT_THAT(ProducerOf(broker).Send({.topic = "orders", .tag = "red"}), Succeeds());
  v1::ClientFrame frame;
  for (int i = 0; i < kGroups; ++i) {
    *frame.add_commands() = FromText<v1::Command>(absl::StrCat(
        "pull { group: 'g", i, "' topic: 'orders' wait_ms: 300000 filter { tags: 'red' } }"));
  }
  PatientContext context;
  const auto stream = v1::Broker::Stub(ChannelTo(broker.address())).Session(&context);
  stream->Write(frame);
  int delivered = 0;
  for (v1::ServerFrame replies; delivered < kGroups && stream->Read(&replies);) {
    for (const v1::Reply& reply : replies.replies()) delivered += reply.pull().deliveries_size();
  }
  EXPECT_EQ(delivered, kGroups);
  context.TryCancel();
}

TEST(RequestMemory, RocketMqCallsThatLingerKeepOutLargeSendsButNotAcks) {
  const BrokerProcess broker({"--request-memory=64MiB"});
  const auto channel = ChannelTo(broker.address());
  const auto ack_of = [](std::size_t bytes) { return Field(3, Field(1, std::string(bytes, 'x'))); };
  const auto send = [&] {
    auto request = FromText<rmq::SendMessageRequest>(Order("A"));
    request.mutable_messages(0)->mutable_body()->resize(100 * kKiB);
    return RawCall(channel, kRocketMq + "SendMessage", request.SerializeAsString()).Finish();
  };
  {
    // Its reply repeats the id, and is never read.
    const RawCall lingering(NarrowChannelTo(broker.address()), kRocketMq + "AckMessage",
                            ack_of(4 * kMiB));
    EXPECT_TRUE(WaitUntil([&] { return send().error_code() == grpc::RESOURCE_EXHAUSTED; }));
    EXPECT_THAT(send().error_message(), HasSubstr("--request-memory"));
    EXPECT_TRUE(RawCall(channel, kRocketMq + "AckMessage", ack_of(100 * kKiB)).Finish().ok());
    EXPECT_EQ(RawClient(broker).Send(Order("B")).status().code(), rmq::OK);
  }
  EXPECT_TRUE(WaitUntil([&] { return send().ok(); }));
}

TEST(RequestMemory, TheLimitsHoldThroughAFollower) {
  // A node that is busy with such a request must not pass for a failed one.
  Cluster cluster({.nodes = 2, .flags = {"--request-memory=64MiB", "--replica-timeout=1m"}});
  const auto channel = ChannelTo(cluster.Besides(cluster.AwaitLeader(2)).address());
  EXPECT_THAT(RawCall(channel, "/escrow.v1.Broker/Send", EmptyFields(2)).Finish().error_message(),
              HasSubstr("over 64MiB of memory"));
  Stream greedy(channel, {});
  EXPECT_LT(WaitWithFilters(greedy, 200, 200), 40);
}

}  // namespace
}  // namespace escrow::testing
