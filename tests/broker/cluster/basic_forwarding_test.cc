// A follower serves every call as the leader does.
#include <google/protobuf/descriptor.h>

#include <future>

#include "tests/broker/access/fixture.h"
#include "tests/broker/cluster/basic_fixture.h"
#include "tests/broker/rocketmq/raw_client.h"

namespace escrow::testing {
namespace {

class Forwarding : public ::testing::Test {
 protected:
  Cluster cluster_{Calm({.nodes = 2, .flags = {"--check-after=1ms"}})};
  NodeProcess& leader_ = cluster_.AwaitLeader(2);
  NodeProcess& follower_ = cluster_.Besides(leader_);
};

TEST_F(Forwarding, EveryCommandIsAnsweredAsByTheLeader) {
  Stream direct(ChannelTo(leader_.address()), {});
  Stream forwarded(ChannelTo(follower_.address()), {});
  const google::protobuf::OneofDescriptor& commands =
      *v1::Command::descriptor()->FindOneofByName("request");
  for (int i = 0; i < commands.field_count(); ++i) {
    const std::string command = "request_id: 7 " + commands.field(i)->name() + " {}";
    const v1::Reply expected = direct.Ask(command);
    const v1::Reply reply = forwarded.Ask(command);
    EXPECT_EQ(reply.request_id(), 7) << command;
    EXPECT_EQ(reply.response_case(), expected.response_case()) << command;
    EXPECT_EQ(reply.error().message(), expected.error().message()) << command;
  }
}

TEST_F(Forwarding, ACheckBackReachesAProducerAtTheFollowerAndWakesALongPoll) {
  Consumer consumer =
      Consumer::Connect(
          {.brokers = {follower_.address()}, .group = "billing", .connection = Patiently()})
          .value();
  auto pulled =
      std::async(std::launch::async, [&] { return consumer.Pull("orders", {.wait = kPatience}); });
  const std::string id =
      JsonAt(leader_, {"send", "orders", "held", "--half", "--group", "shop"}).at("id");
  const Producer checker =
      ProducerAt({follower_.address()}, [](const Check&) { return escrow::Commit(); });

  const Pulled got = pulled.get().value();
  ASSERT_EQ(got.deliveries.size(), 1);
  EXPECT_EQ(got.deliveries[0].body(), "held");
  EXPECT_THAT(consumer.Ack(ReceiptsOf(got)), Succeeds());
  EXPECT_EQ(JsonAt(follower_, {"txn", "show", id}).at("decision").at("decider"), "check");
  EXPECT_EQ(JsonAt(leader_, {"group", "show", "billing"}).at("lag"), 0);
}

TEST_F(Forwarding, ARocketMqClientIsRoutedCheckedAndServed) {
  const RawClient client(follower_.address(), {{"x-mq-client-id", "raw"}});
  EXPECT_EQ(client.Route("orders").status().code(), rmq::OK);
  RawClient::Telemetry telemetry(client);
  EXPECT_EQ(telemetry.Exchange("publishing { topics { name: 'orders' } }").status().code(),
            rmq::OK);
  const std::string id = client.Send(Half("A")).entries().at(0).transaction_id();
  EXPECT_EQ(telemetry.NextCheck().transaction_id(), id);
  EXPECT_EQ(client.End(id, "COMMIT").code(), rmq::OK);
  const RawClient::Received received =
      client.Receive(std::string(kAsSimple) + "long_polling_timeout { seconds: 30 }");
  EXPECT_EQ(received.first().message_id(), "A");
  EXPECT_EQ(client.Ack({received.first().receipt_handle()}).status().code(), rmq::OK);
  EXPECT_TRUE(telemetry.Close().ok());
}

TEST_F(Forwarding, AnXaBranchIsPreparedThroughOneNodeAndCommittedThroughAnother) {
  Stream session(ChannelTo(follower_.address()), {});
  const std::string id =
      session.Ask("register_producer { group: 'shop' }").register_producer().producer_id();
  for (const std::string& step :
       {"xa { verb: START timeout_ms: 3600000 id: '" + id + "-1'",
        "xa_work { messages { topic: 'orders' body: 'xa' } id: '" + id + "-2'",
        "xa { verb: END flags: 0x04000000 id: '" + id + "-3'", std::string("xa { verb: PREPARE")}) {
    const v1::Reply reply = session.Ask(step + " xid { global_id: 'x' } }");
    EXPECT_TRUE(!reply.has_error() && reply.xa().code() == 0) << reply.ShortDebugString();
  }
  EXPECT_TRUE(
      CallUnary(leader_.address(), &v1::Broker::Stub::Xa, "verb: COMMIT xid { global_id: 'x' }")
          .status.ok());
  EXPECT_THAT(OrdersAt(follower_.address()), ElementsAre("xa"));
}

TEST_F(Forwarding, TheLargestRequestsAndRepliesGetThrough) {
  constexpr std::size_t kLargestBody = 4 << 20;
  std::vector<std::future<void>> senders;
  Bodies sent;
  for (int i = 0; i < 5; ++i) {
    sent.push_back(NumberedOrder(i, kLargestBody).body);
    senders.push_back(std::async(
        std::launch::async, [this, body = sent.back()] { SendOrder(follower_.address(), body); }));
  }
  senders.clear();
  Bodies received = OrdersAt(follower_.address());
  std::ranges::sort(received);
  EXPECT_TRUE(received == sent);
  EXPECT_THAT(leader_.log(), Not(HasSubstr("cannot be read")));
}

// A link carries the sessions of many clients, and Protobuf refuses a note whose text is not UTF-8.
TEST_F(Forwarding, TextThatIsCutOrQuotedInAReplyDoesNotBreakTheLink) {
  Stream session(ChannelTo(follower_.address()), {});
  for (std::string name = "\xc3\xa9"; name.size() < 300; name.insert(0, "a")) {
    EXPECT_TRUE(session.Ask("create_topic { name: '" + name + "' }").has_error());
  }
  EXPECT_THAT(follower_.log(), Not(HasSubstr("No longer following")));
}

TEST(ForwardingWithKeys, RightsHoldAtTheLeaderAndFollowAReloadAtTheFollower) {
  const TempDir dir;
  const std::string keys = dir.path() / "access.toml";
  WriteFile(keys, UsualKeys());
  Cluster cluster(Calm({.nodes = 2,
                        .flags = {"--access-file=" + keys},
                        .connection = {.access_key = "root", .secret = SecretOf("root")}}));
  const NodeProcess& follower = cluster.Besides(cluster.AwaitLeader(2));
  const auto channel = ChannelTo(follower.address());
  const std::string send = "send { messages { topic: 'orders' } }";
  Stream shop(channel, As("shop"));
  EXPECT_THAT(shop.Ask(send), IsServed());
  EXPECT_THAT(shop.Ask("send { messages { topic: 'refunds' } }"), IsDenied());
  EXPECT_THAT(shop.Ask("transfer_leadership { to: 'b' }"), IsDenied());
  for (const std::string& command : {send, std::string("get_cluster {}")}) {
    EXPECT_THAT(Stream(channel, {}).Ask(command),
                IsRefusedAs(v1::Error::UNAUTHENTICATED, "access key"));
  }

  WriteFile(keys, KeyEntry("shop", "producer_group = 'shop'"));
  ::kill(follower.pid(), SIGHUP);
  ASSERT_TRUE(follower.Logs("Reloaded the access keys"));
  EXPECT_THAT(shop.Ask(send), IsDenied());
}

}  // namespace
}  // namespace escrow::testing
