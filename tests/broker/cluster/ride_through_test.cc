// What the SDKs' callers notice when nodes fail.
#include "escrow/transacted_session.h"
#include "escrow/xa_session.h"
#include "tests/broker/cluster/basic_fixture.h"
#include "tests/broker/cluster/faults/saboteur.h"

namespace escrow::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

std::vector<std::string> AddressesFrom(const NodeProcess& first, const Cluster& cluster) {
  std::vector<std::string> addresses = cluster.addresses();
  std::ranges::rotate(addresses, std::ranges::find(addresses, first.address()));
  return addresses;
}

Message OrderOf(std::string body) { return {.topic = "orders", .body = std::move(body)}; }

TEST(RideThrough, ARollingRestartFailsNoCall) {
  Cluster cluster;
  Workload load({.brokers = cluster.addresses(), .impatient_clients = false});
  const auto restart = [&](NodeProcess& node) {
    EXPECT_TRUE(load.Progresses());
    EXPECT_EQ(node.Stop(), 0);
    EXPECT_TRUE(load.Progresses());
    node.Start();
    AwaitWhole(cluster);
  };
  for (NodeProcess& node : cluster.nodes()) restart(node);
  restart(cluster.Besides(AwaitWhole(cluster)));
  load.Settle();
  EXPECT_THAT(load.failed_calls(), IsEmpty());
  EXPECT_THAT(load.Judge(), IsEmpty());
}

TEST(RideThrough, AClientLeavesAPausedNodeForAnother) {
  Cluster cluster;
  NodeProcess& leader = cluster.AwaitLeader(3);
  NodeProcess& follower = cluster.Besides(leader);
  // Less than a client with one address waits for a silent broker.
  const ConnectionOptions brief{.request_timeout = std::chrono::seconds(14)};
  Producer producer = ProducerAt(AddressesFrom(follower, cluster), {}, brief);
  follower.Pause();
  EXPECT_THAT(producer.Send(OrderOf("moved")), Succeeds());
  follower.Resume();
  AwaitWhole(cluster);
  EXPECT_THAT(OrdersAt(follower.address()), ElementsAre("moved"));
}

TEST(RideThrough, TooFewReplicasLeaveASentCallUnknownAndRefuseTheNextWithTheReason) {
  Cluster cluster({.flags = {"--min-in-sync=3"}});
  NodeProcess& leader = cluster.AwaitLeader(3);
  NodeProcess& follower = cluster.Besides(leader);
  Producer producer =
      ProducerAt(AddressesFrom(leader, cluster), {}, {.request_timeout = std::chrono::seconds(10)});
  // The leader appends the first before it misses the replica.
  follower.Pause();
  const absl::Status appended = producer.Send(OrderOf("unknown")).status();
  EXPECT_EQ(KindOf(appended), ErrorKind::kOutcomeUnknown) << appended;

  follower.Kill();
  const absl::Status refused = producer.Send(OrderOf("refused")).status();
  EXPECT_EQ(KindOf(refused), ErrorKind::kUnavailable) << refused;
  EXPECT_THAT(refused.ToString(), HasSubstr("--min-in-sync"));

  follower.Start();
  AwaitWhole(cluster);
  EXPECT_THAT(OrdersAt(leader.address()), ::testing::Not(::testing::Contains("refused")));
}

TEST(RideThrough, OpenWorkOfEveryKindGoesOnAfterTheLeaderDies) {
  Cluster cluster({.flags = {"--check-interval=200ms"}});
  NodeProcess& leader = cluster.AwaitLeader(3);
  const std::vector<std::string> brokers = AddressesFrom(leader, cluster);
  const std::string survivor = cluster.Besides(leader).address();
  std::atomic<bool> has_died = false;
  Producer producer =
      ProducerAt(brokers, [&](const Check&) { return has_died ? Commit() : Unknown(); });
  ASSERT_THAT(producer.Prepare(OrderOf("checked"), {.check_after = std::chrono::seconds(1)}),
              Succeeds());
  Prepared half = producer.Prepare(OrderOf("half")).value();
  StagedTransaction staged = producer.Begin();
  ASSERT_THAT(staged.Send(OrderOf("staged 1")), Succeeds());
  ASSERT_THAT(staged.Flush(), Succeeds());

  ASSERT_THAT(producer.Send({.topic = "inbox", .body = "input"}), Succeeds());
  TransactedSession session =
      TransactedSession::Connect({.brokers = brokers, .group = "stage", .connection = Patiently()})
          .value();
  ASSERT_EQ(session.Receive("inbox").value().deliveries.size(), 1);
  Consumer consumer =
      Consumer::Connect({.brokers = brokers, .group = "puller", .connection = Patiently()}).value();
  const Pulled leased = consumer.Pull("inbox", {.lease = std::chrono::hours(1)}).value();
  std::atomic<int> handled = 0;
  const Subscription subscription = consumer
                                        .Subscribe("later", {},
                                                   [&](const Delivery&) {
                                                     ++handled;
                                                     return Ack();
                                                   })
                                        .value();

  XaSession xa =
      XaSession::Connect({.brokers = brokers, .group = "xa", .connection = Patiently()}).value();
  const Xid prepared = {.global_id = "prepared"};
  const Xid active = {.global_id = "active"};
  ASSERT_TRUE(xa.Start(prepared).ok() && xa.Send(OrderOf("xa prepared")).ok() &&
              xa.End(prepared).ok() && xa.Prepare(prepared).ok());
  ASSERT_TRUE(xa.Start(active).ok() && xa.Send(OrderOf("xa active")).ok());

  leader.Kill();
  has_died = true;
  EXPECT_THAT(half.Commit(), Succeeds());
  EXPECT_THAT(staged.Send(OrderOf("staged 2")), Succeeds());
  EXPECT_THAT(staged.Commit(), Succeeds());
  EXPECT_THAT(session.Send(OrderOf("session")), Succeeds());
  EXPECT_THAT(session.Commit(), Succeeds());
  EXPECT_THAT(session.Receive("inbox", {.wait = {}}).value().deliveries, IsEmpty());
  EXPECT_THAT(consumer.Ack(ReceiptsOf(leased)), Succeeds());
  EXPECT_TRUE(xa.End(active).ok() && xa.Commit(active, XaFlags::kOnePhase).ok());
  EXPECT_THAT(xa.Recover().value(), ElementsAre(prepared));
  EXPECT_TRUE(xa.Commit(prepared).ok());
  EXPECT_THAT(producer.Send({.topic = "later"}), Succeeds());
  EXPECT_TRUE(
      WaitUntil([&] { return handled > 0 && consumer.Read("orders").value().end_offset >= 7; }));
  EXPECT_THAT(OrdersAt(survivor), UnorderedElementsAre("checked", "half", "staged 1", "staged 2",
                                                       "session", "xa prepared", "xa active"));
}

}  // namespace
}  // namespace escrow::testing
