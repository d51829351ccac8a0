// The story of shop.h through a load balancer, while the node behind it dies.
#include <array>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/broker/rocketmq/clients/shop.h"
#include "tests/support/cluster.h"
#include "tests/support/fault_proxy.h"

namespace escrow::testing {
namespace {

// The clients keep their connections open, so one to a node would show here.
std::set<std::string> PortsDialledBy(const ClientProcess& client) {
  const ProcessResult sockets = RunProcess({"ss", "-Htnp", "state", "established"});
  std::set<std::string> ports;
  for (const absl::string_view line : absl::StrSplit(sockets.out, '\n')) {
    if (!absl::StrContains(line, absl::StrCat("pid=", client.pid(), ","))) continue;
    const std::vector<std::string> columns = absl::StrSplit(line, ' ', absl::SkipEmpty());
    ports.insert(columns.at(3).substr(columns.at(3).rfind(':') + 1));
  }
  return ports;
}

void ExpectShopStaysWithTheBalancer(std::vector<std::string> command, bool needs_client_address) {
  const std::array<ReservedPort, 3> nodes;
  const FaultProxy balancer(
      absl::StrCat(nodes[2].address(), ",", nodes[1].address(), ",", nodes[0].address()));
  const std::string port = PortNumberOf(balancer.address());
  std::vector<std::string> flags = ShopNodeFlags();
  if (needs_client_address) flags.push_back("--client-address=localhost:" + port);
  Cluster cluster({.flags = flags, .place = [&](std::size_t i) {
                     const std::string& own = nodes.at(i).address();
                     return Placement{.address = own, .flags = {"--advertise=" + own}};
                   }});
  ShopStory story(std::move(command));
  ASSERT_NO_FATAL_FAILURE(story.KillTheVictim(balancer.address()));
  ASSERT_NO_FATAL_FAILURE(story.StartTheSurvivor(balancer.address()));
  EXPECT_THAT(PortsDialledBy(story.program()), ::testing::ElementsAre(port));
  cluster.node(2).Kill();
  ASSERT_NO_FATAL_FAILURE(story.Finish(cluster.AwaitLeader(2).address()));
  EXPECT_THAT(PortsDialledBy(story.program()), ::testing::ElementsAre(port));
}

TEST(ClientsOfALoadBalancer, ClassicJava) {
  ExpectShopStaysWithTheBalancer(Java("classic-5", {"ClassicShop"}), /*needs_client_address=*/true);
}

TEST(ClientsOfALoadBalancer, ClassicGo) {
  ExpectShopStaysWithTheBalancer({BuiltPath("go/classic")}, /*needs_client_address=*/true);
}

TEST(ClientsOfALoadBalancer, GrpcGo) {
  ExpectShopStaysWithTheBalancer({BuiltPath("go/grpc")}, /*needs_client_address=*/false);
}

}  // namespace
}  // namespace escrow::testing
