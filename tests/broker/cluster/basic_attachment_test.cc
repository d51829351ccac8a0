// Temporary and exclusive consumers across a failover.
#include <atomic>

#include "tests/broker/cluster/basic_fixture.h"

namespace escrow::testing {
namespace {

TEST(ClusterAttachments, AnOwnerThatComesBackLosesNothingAndOneThatDoesNotLeavesNothing) {
  Cluster cluster(Calm());
  NodeProcess& leader = cluster.AwaitLeader(3);
  const NodeProcess& follower = cluster.Besides(leader);
  std::atomic<int> handled = 0;
  const auto count = [&](const Delivery& /*delivery*/) {
    ++handled;
    return Ack();
  };
  Consumer forwarded =
      Consumer::Connect({.brokers = {follower.address()}, .connection = Patiently()}).value();
  const std::string replies = NewTemporaryTopicName();
  const Subscription stays =
      forwarded.Subscribe(replies, {.linger = std::chrono::hours(1)}, count).value();
  // It knows only the leader, and so cannot come back.
  Consumer stranded =
      Consumer::Connect({.brokers = {leader.address()}, .connection = Patiently()}).value();
  const Subscription goes =
      stranded.Subscribe("orders", {.temporary = true, .linger = std::chrono::seconds(1)}, count)
          .value();
  EXPECT_EQ(JsonAt(follower, {"group", "list"}).size(), 2);

  leader.Kill();
  cluster.AwaitLeader(2);
  EXPECT_THAT(ProducerAt({follower.address()}).Send({.topic = replies}), Succeeds());
  EXPECT_TRUE(WaitUntil([&] {
    const Json groups = JsonAt(follower, {"group", "list"});
    return handled > 0 && groups.size() == 1 && groups.at(0).at("topic") == replies &&
           groups.at(0).at("owners").at(0).at("connected") == true;
  }));
  EXPECT_THAT(stays.status(), Succeeds());
}

}  // namespace
}  // namespace escrow::testing
