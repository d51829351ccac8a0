// The story of shop.h, with each client.
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/broker/rocketmq/clients/shop.h"
#include "tests/support/broker_process.h"
#include "tests/support/cluster.h"

namespace escrow::testing {
namespace {

void TellOnOneBroker(ShopStory& story) {
  BrokerProcess broker(ShopFlags());
  ASSERT_NO_FATAL_FAILURE(story.KillTheVictim(broker.address()));
  ASSERT_NO_FATAL_FAILURE(story.StartTheSurvivor(broker.address()));
  broker.Kill();
  broker.Start();
  story.Finish(broker.address());
}

void ExpectClassicShopSurvives(std::vector<std::string> command) {
  ShopStory story(std::move(command));
  TellOnOneBroker(story);
}

// Their survivors also take the first message with a simple consumer.
void ExpectGrpcShopSurvives(std::vector<std::string> command) {
  ShopStory story(std::move(command));
  ASSERT_NO_FATAL_FAILURE(TellOnOneBroker(story));
  EXPECT_THAT(story.program().out(), ::testing::HasSubstr("audited held: new 17 red\n"));
}

// The flows of these two versions have the other format of headers.
TEST(ClassicClientKills, Java4) { ExpectClassicShopSurvives(Java("classic-4", {"ClassicShop"})); }

TEST(ClassicClientKills, Java5) {
  ExpectClassicShopSurvives(
      Java("classic-5", {"-Drocketmq.serialize.type=ROCKETMQ", "ClassicShop"}));
}

TEST(ClassicClientKills, SpringBoot) { ExpectClassicShopSurvives(Java("spring", {"SpringShop"})); }

TEST(ClassicClientKills, Go) { ExpectClassicShopSurvives({BuiltPath("go/classic")}); }

TEST(GrpcClientKills, Java) { ExpectGrpcShopSurvives(Java("grpc-java", {"GrpcShop"})); }

TEST(GrpcClientKills, Go) { ExpectGrpcShopSurvives({BuiltPath("go/grpc")}); }

TEST(GrpcClientKills, Python) {
  ExpectGrpcShopSurvives({InstalledPath("venv/bin/python"),
                          SourcePath("tests/broker/rocketmq/clients/python/shop.py")});
}

void ExpectShopStaysWithItsFollower(std::vector<std::string> command) {
  Cluster cluster({.flags = ShopNodeFlags()});
  NodeProcess& leader = cluster.AwaitLeader(3);
  const std::string follower = cluster.Besides(leader).address();
  ShopStory story(std::move(command));
  ASSERT_NO_FATAL_FAILURE(story.KillTheVictim(follower));
  ASSERT_NO_FATAL_FAILURE(story.StartTheSurvivor(follower));
  leader.Kill();
  story.Finish(cluster.AwaitLeader(2).address());
}

TEST(ClassicClientFailover, Java4StaysWithItsFollower) {
  ExpectShopStaysWithItsFollower(Java("classic-4", {"ClassicShop"}));
}

TEST(ClassicClientFailover, SpringBootStaysWithItsFollower) {
  ExpectShopStaysWithItsFollower(Java("spring", {"SpringShop"}));
}

TEST(ClassicClientFailover, Java5LeavesTheDeadLeaderForItsOtherNameServer) {
  Cluster cluster({.flags = ShopNodeFlags()});
  NodeProcess& leader = cluster.AwaitLeader(3);
  // ClassicShop begins with the first.
  const std::string name_servers = leader.address() + ";" + cluster.Besides(leader).address();
  ShopStory story(Java("classic-5", {"ClassicShop"}));
  ASSERT_NO_FATAL_FAILURE(story.KillTheVictim(leader.address()));
  ASSERT_NO_FATAL_FAILURE(story.StartTheSurvivor(name_servers));
  leader.Kill();
  story.Finish(cluster.AwaitLeader(2).address());
}

}  // namespace
}  // namespace escrow::testing
