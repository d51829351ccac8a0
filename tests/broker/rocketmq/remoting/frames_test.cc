// Frames that are split, malformed, too large or too slow, and the limits on connections.
#include <sys/socket.h>

#include <list>

#include "tests/broker/rocketmq/remoting/remoting_client.h"

namespace escrow::testing {
namespace {

TEST_F(Remoting, EachHeaderFormatIsAnsweredInKindHoweverItsBytesArrive) {
  for (const bool is_binary : {false, true}) {
    RemotingClient slow(broker.address(), {.is_binary = is_binary});
    for (const char byte : slow.Encode(RouteOf("orders"))) {
      slow.Write({&byte, 1});
      client.Do(RouteOf("TBW102"));
    }
    const Packet route = slow.ReplyTo(1);
    EXPECT_EQ(route.is_binary, is_binary);
    const nlohmann::json json = nlohmann::json::parse(route.body);
    EXPECT_EQ(json["brokerDatas"][0]["brokerAddrs"]["0"], broker.address());
    EXPECT_EQ(json["queueDatas"][0]["writeQueueNums"], 4);
    EXPECT_EQ(slow.Do(SendOf(is_binary ? "B" : "J")).fields["queueOffset"], is_binary ? "1" : "0");
  }
}

TEST(RemotingRoutes, NameTheAdvertisedAddressAndOnlyTopicsThatCanBeUsed) {
  const BrokerProcess broker({"--advertise=behind.nat.test:9", "--no-auto-create"});
  RemotingClient client(broker.address());
  EXPECT_THAT(client.Call(RouteOf("orders")), HasCode(17, "orders"));
  EXPECT_THAT(client.Call(RouteOf("RMQ_SYS_TRACE_TOPIC")), HasCode(17, "RMQ_SYS_"));
  client.Do({17, {{"topic", "orders"}, {"writeQueueNums", "9"}, {"perm", "6"}}});
  EXPECT_THAT(client.Do(RouteOf("orders")).body,
              ::testing::AllOf(HasSubstr(R"("behind.nat.test:9")"), HasSubstr(R"(QueueNums":9)")));
}

TEST(RemotingRoutes, ClientsAndMqadminGetTheClientAddressAndNeverThatForOtherNodes) {
  const BrokerProcess broker({"--advertise=for.nodes.test:9", "--client-address=192.0.2.7:80"});
  RemotingClient client(broker.address());
  for (const Packet& request : {RouteOf("orders"), RouteOf("TBW102"), Packet{106}}) {
    EXPECT_THAT(client.Do(request).body, HasSubstr(R"("brokerAddrs":{"0":"192.0.2.7:80"})"));
  }
  EXPECT_THAT(client.Do(SendOf("A")).fields["msgId"], ::testing::StartsWith("C000020700000050"));
}

TEST_F(Remoting, AMalformedFrameEndsOnlyItsConnectionAfterTheRequestsBeforeIt) {
  Packet crowded = RouteOf("orders");
  while (crowded.fields.size() <= 64) crowded.fields[std::to_string(crowded.fields.size())] = "";
  const Words frames = {
      BigEndian(0, 4),
      BigEndian(3, 4) + "abc",
      BigEndian(8, 4) + BigEndian(100, 4) + "abcd",
      BigEndian(6, 4) + BigEndian(0x02000002, 4) + "{}",
      BigEndian(16 << 20, 4),
      BigEndian(0xFFFF'FFFF, 4),
      FrameOf(""),
      FrameOf("{}"),
      FrameOf("[105]"),
      FrameOf(R"({"code":105)"),
      FrameOf(R"({"code":"105"})"),
      FrameOf(R"({"code":105,"opaque":4294967296})"),
      FrameOf(R"({"code":105,"extFields":[]})"),
      FrameOf("{\"code\":105,\"extFields\":{\"topic\":\"\xFF\"}}"),
      FrameOf(R"({"code":105,"extFields":{"topic":"\udc00"}})"),
      FrameOf(std::string(100'000, '[')),
      FrameOf(R"({"code":105})" + std::string(256 << 10, ' ')),
      FrameOf(std::string(12, '\0'), "", /*is_binary=*/true),
      FrameOf(std::string(13, '\0') + BigEndian(0xFFFF'FFFF, 4), "", /*is_binary=*/true),
      RemotingClient(broker.address(), {.is_binary = true}).Encode(RouteOf("\xFF")),
      RemotingClient(broker.address()).Encode(crowded)};
  int sent = 0;
  for (const std::string& frame : frames) {
    SCOPED_TRACE(absl::CHexEscape(frame.substr(0, 60)));
    RemotingClient faulty(broker.address());
    faulty.Write(faulty.Encode(SendOf(std::to_string(++sent))) + frame);
    EXPECT_THAT(faulty.ReplyTo(1), HasCode(0, ""));
    EXPECT_THAT(faulty.Call(RouteOf("orders")), HasCode(-1, ""));
    EXPECT_EQ(client.Bodies().size(), sent);
  }
  EXPECT_THAT(broker.log(), HasSubstr("Closing the Remoting connection from 127.0.0.1:"));
}

TEST_F(Remoting, ABadFieldOrBodyIsRefusedByNameAndTheConnectionGoesOn) {
  EXPECT_THAT(client.Call({105}), HasCode(1, "the field topic"));
  EXPECT_THAT(client.Call(PullOf(-1)), HasCode(1, "the field queueOffset is '-1'"));
  EXPECT_THAT(client.Call({34, {}, "{"}), HasCode(1, "the heartbeat is not a JSON object"));
  EXPECT_THAT(client.Call({34, {}, std::string(2 << 20, ' ')}), HasCode(1, "the heartbeat"));
  EXPECT_THAT(client.Call({41, {}, R"({"consumerGroup":"g","mqSet":7})"}), HasCode(1, "client id"));
  EXPECT_THAT(
      client.Call({46, {}, R"({"subscriptionData":{"expressionType":"SQL92","subString":"a >"}})"}),
      HasCode(23, ""));
  EXPECT_THAT(client.Call({215, {{"topic", "orders"}}}), HasCode(3, "`escrowctl topic delete`"));
  EXPECT_THAT(client.Call({9999}), HasCode(3, "escrowctl"));
  // Numbers without quotes, as the C++ client writes them.
  client.Write(FrameOf(R"({"code":14,"opaque":-5,"remark":null,)"
                       R"("extFields":{"consumerGroup":"g","topic":"t","queueId":3}})"));
  EXPECT_EQ(client.ReplyTo(-5).fields["offset"], "0");
}

TEST(RemotingLimits, LargeFramesWaitForMemoryThatStalledPeersHaveToGiveUp) {
  const BrokerProcess broker({"--request-memory=64MiB"});
  RemotingClient stalled(broker.address());
  stalled.Do(RouteOf("orders"));
  stalled.Write(BigEndian(15 << 20, 4) + std::string(1 << 20, '\0'));
  RemotingClient small(broker.address());
  small.Do(SendOf("small"));

  std::list<std::jthread> senders;
  for (int i = 0; i < 8; ++i) {
    senders.emplace_back([&broker, i] {
      RemotingClient large(broker.address());
      large.Do(RouteOf("orders"));
      large.Do(SendOf(std::to_string(i), std::string(3 << 20, 'x')));
    });
  }
  senders.clear();
  EXPECT_THAT(broker.log(), HasSubstr("the rest of a frame has not come in time"));
  EXPECT_TRUE(stalled.IsClosed());
  EXPECT_EQ(small.Bodies().size(), 9);
}

TEST(RemotingLimits, APeerThatMakesNoRequestIsSentAwayAndOneTooManyIsToldWhy) {
  const BrokerProcess broker({"--max-connections=1"});
  RemotingClient silent(broker.address());
  silent.Write(std::string(2, '\0'));
  std::optional<RemotingClient> first(broker.address());
  first->Do(OffsetQuery());
  EXPECT_THAT(RemotingClient(broker.address()).Call(SendOf("A")), HasCode(14, "--max-connections"));
  RemotingClient(broker.address()).Do(RouteOf("orders"));
  EXPECT_TRUE(silent.IsClosed());
  first->Do(SendOf("A"));
  first.reset();
  EXPECT_TRUE(
      WaitUntil([&] { return RemotingClient(broker.address()).Call(SendOf("A")).code == 0; }));
}

TEST_F(Remoting, APeerThatReadsNoRepliesIsNoLongerRead) {
  // The rest may outlast the time that a connection has for its first request.
  client.Do(RouteOf("orders"));
  RemotingClient deaf(broker.address());
  const std::string request = deaf.Encode({9999});
  std::string requests;
  while (requests.size() < 1 << 20) requests += request;
  const timeval briefly{.tv_sec = 2};
  ::setsockopt(deaf.socket().get(), SOL_SOCKET, SO_SNDTIMEO, &briefly, sizeof briefly);
  int mebibytes = 0;
  while (mebibytes < 128 && deaf.Write(requests)) ++mebibytes;
  EXPECT_LT(mebibytes, 128);
  client.Do(SendOf("A"));
  EXPECT_THAT(deaf.ReplyTo(1), HasCode(3, ""));
}

TEST_F(Remoting, AShutdownAnswersWaitingPullsAndClosesTheConnection) {
  const int waiting = client.Post(PullOf(0, {{"sysFlag", "6"}}));
  client.Do(RouteOf("orders"));
  EXPECT_EQ(broker.Stop(), 0);
  EXPECT_THAT(client.ReplyTo(waiting).code, ::testing::AnyOf(14, 19));
  EXPECT_TRUE(client.IsClosed());
}

}  // namespace
}  // namespace escrow::testing
