// Clients that never read their replies hold up nobody else.
#include <deque>

#include "common/units.h"
#include "tests/broker/host/sdk_client.h"
#include "tests/broker/resources/raw_call.h"

namespace escrow::testing {
namespace {

TEST(UnreadReplies, DoNotStarveAHealthyConsumer) {
  const BrokerProcess broker;
  Producer producer = ProducerOf(broker);
  const std::string large(kMaxBodyBytes, 'x');
  for (const Message& message : std::vector<Message>{{.topic = "films", .body = large},
                                                     {.topic = "scans", .body = large},
                                                     {.topic = "orders"},
                                                     {.topic = "orders"}}) {
    ASSERT_THAT(producer.Send(message), Succeeds());
  }
  Stream healthy(ChannelTo(broker.address()), {});
  const RawClient rocketmq(broker);

  const auto narrow = NarrowChannelTo(broker.address());
  const auto began = std::chrono::steady_clock::now();
  std::deque<RawCall> deaf;
  for (int i = 0; i < 70; i += 2) {
    deaf.emplace_back(
        narrow, kSession,
        WireOf<v1::ClientFrame>(absl::StrCat("commands { pull { group: 'n", i,
                                             "' topic: 'films' wait_ms: 300000 } }")));
    deaf.emplace_back(
        narrow, kRocketMq + "ReceiveMessage",
        WireOf<rmq::ReceiveMessageRequest>(absl::StrCat(
            kAsSimple, "group { name: 'r", i, "' } message_queue { topic { name: 'films' } }")));
  }
  ASSERT_TRUE(WaitUntil([&] { return healthy.Ask("read { topic: 'orders' }").has_error(); }));

  // Small messages come without any wait.
  const v1::Reply small = healthy.Ask("pull { group: 'billing' topic: 'orders' max_messages: 1 }");
  EXPECT_EQ(small.pull().deliveries_size(), 1) << small.ShortDebugString();
  EXPECT_EQ(rocketmq.Receive(absl::StrCat(kAsSimple, "long_polling_timeout {}")).messages.size(),
            1);
  // For large ones, room is made long before the stalled clients' 30 s are up.
  EXPECT_EQ(healthy.Ask("pull { group: 'billing' topic: 'scans' wait_ms: 50000 }")
                .pull()
                .deliveries_size(),
            1);
  EXPECT_LT(std::chrono::steady_clock::now() - began, std::chrono::seconds(29));
}

}  // namespace
}  // namespace escrow::testing
