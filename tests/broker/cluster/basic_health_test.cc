// What a node tells load balancers and rolling restarts.
#include <httplib.h>

#include "absl/strings/match.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "tests/broker/cluster/basic_fixture.h"
#include "tests/broker/host/wire_client.h"
#include "tests/support/fault_proxy.h"

namespace escrow::testing {
namespace {

using grpc::health::v1::Health;
using Healthy = grpc::health::v1::HealthCheckResponse;

Healthy::ServingStatus HealthOf(const NodeProcess& node, const std::string& service = "") {
  return CallUnary(node.address(), &Health::Stub::Check, "service: '" + service + "'")
      .response.status();
}

httplib::Response GetFrom(const ReservedPort& port, const std::string& path) {
  httplib::Client client("http://" + port.address());
  client.set_read_timeout(kPatience);
  return client.Get(path).value();
}

TEST(NodeHealth, CheckAndWatchFollowWhetherTheNodeServesAndLivenessDoesNot) {
  Cluster cluster(Calm({.nodes = 2}));
  NodeProcess& leader = cluster.AwaitLeader(2);
  NodeProcess& follower = cluster.Besides(leader);
  Health::Stub stub(ChannelTo(follower.address()));
  PatientContext context;
  const auto watch = stub.Watch(&context, {});
  const auto next = [&] {
    Healthy response;
    return watch->Read(&response) ? response.status() : Healthy::UNKNOWN;
  };
  EXPECT_EQ(next(), Healthy::SERVING);
  EXPECT_EQ(HealthOf(follower), Healthy::SERVING);

  leader.Kill();
  EXPECT_EQ(next(), Healthy::NOT_SERVING);
  EXPECT_EQ(HealthOf(follower), Healthy::NOT_SERVING);
  EXPECT_EQ(HealthOf(follower, "escrow.v1.Broker"), Healthy::NOT_SERVING);
  EXPECT_EQ(HealthOf(follower, "liveness"), Healthy::SERVING);

  leader.Start();
  EXPECT_EQ(next(), Healthy::SERVING);
  EXPECT_EQ(follower.Stop(), 0);
  EXPECT_EQ(next(), Healthy::NOT_SERVING);
}

TEST(NodeHealth, ANodeThatServesIsNotInSyncUntilEtcdSaysSo) {
  const ReservedPort own;
  const ReservedPort probes;
  FaultProxy from_leader(own.address());
  from_leader.RefuseConnections();
  Cluster cluster(Calm({.nodes = 1, .flags = {"--min-in-sync=1"}}));
  NodeProcess& node =
      cluster.Add({"--listen=" + own.address(), "--advertise=" + from_leader.address(),
                   "--metrics-listen=" + probes.address()});
  node.Start();
  ASSERT_TRUE(WaitUntil([&] {
    return cluster.node(0).Status().value_or(v1::GetClusterResponse()).nodes_size() == 2 &&
           absl::StrContains(GetFrom(probes, "/readyz/in-sync").body, "no link from the leader");
  }));

  cluster.etcd().Kill();
  from_leader.Heal();
  ASSERT_TRUE(WaitUntil([&] { return GetFrom(probes, "/readyz").status == 200; }));
  const httplib::Response behind = GetFrom(probes, "/readyz/in-sync");
  EXPECT_EQ(behind.status, 503);
  EXPECT_EQ(behind.body, "node b is not in sync\n");

  cluster.etcd().Start();
  EXPECT_TRUE(WaitUntil([&] { return GetFrom(probes, "/readyz/in-sync").status == 200; }));
}

}  // namespace
}  // namespace escrow::testing
