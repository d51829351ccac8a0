// Three real nodes replicate, fail over and hand over.
#include "tests/broker/cluster/basic_fixture.h"

namespace escrow::testing {
namespace {

TEST(ThreeNodes, KeepWhatWasConfirmedWhenTheLeaderDiesWithItsDisk) {
  Cluster cluster(Calm({.flags = {"--check-after=1h"}}));
  NodeProcess& first = cluster.AwaitLeader(3);
  Producer producer = ProducerAt(cluster.addresses());
  ASSERT_THAT(producer.Send({.topic = "orders", .body = "before"}), Succeeds());
  const std::string half =
      JsonAt(first, {"send", "orders", "held", "--half", "--group", "tills"}).at("id");

  first.Kill();
  first.Wipe();
  ASSERT_THAT(producer.Send({.topic = "orders", .body = "during"}), Succeeds());
  const NodeProcess& second = cluster.AwaitLeader(2);
  JsonAt(second, {"txn", "commit", half, "--yes", "--reason", "paid"});
  EXPECT_THAT(OrdersAt(second.address()), ElementsAre("before", "during", "held"));

  first.Start();
  cluster.AwaitLeader(3);
  EXPECT_EQ(JsonAt(second, {"cluster", "transfer", first.name()}).at("leader"), first.name());
  EXPECT_THAT(OrdersAt(first.address()), ElementsAre("before", "during", "held"));
}

TEST(ThreeNodes, HandOverWithoutWaitingForTheLeaseWhenTheLeaderIsStopped) {
  // No test waits as long as this lease lasts.
  Cluster cluster(Calm({.flags = {"--leader-lease=5m"}}));
  Producer producer = ProducerAt(cluster.addresses());
  for (const char* body : {"one", "two", "three"}) {
    NodeProcess& leader = cluster.AwaitLeader(3);
    EXPECT_EQ(leader.Stop(), 0);
    ASSERT_THAT(producer.Send({.topic = "orders", .body = body}), Succeeds());
    leader.Start();
  }
  EXPECT_THAT(OrdersAt(cluster.AwaitLeader(3).address()), ElementsAre("one", "two", "three"));
}

}  // namespace
}  // namespace escrow::testing
