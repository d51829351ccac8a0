// Real nodes with their default reserve, of which one follower has a small volume.
#include "absl/strings/match.h"
#include "common/units.h"
#include "escrow/v1/admin.grpc.pb.h"
#include "tests/broker/host/sdk_client.h"
#include "tests/broker/host/volume.h"
#include "tests/broker/host/wire_client.h"
#include "tests/support/cluster.h"

namespace escrow::testing {
namespace {

constexpr std::uint64_t kVolumeBytes = 48 * kMiB;
constexpr std::size_t kOrderBytes = 64 * kKiB;

class FollowerDiskTest : public ::testing::Test {
 protected:
  explicit FollowerDiskTest(const std::string& replica_timeout = "1m")
      : cluster({.nodes = 2,
                 .flags = {"--replica-timeout=" + replica_timeout},
                 .place = [this](std::size_t number) { return Place(number); }}) {
    small.Start();
    cluster.AwaitLeader(3);
    EXPECT_THAT(consumer.Pull("orders", {.wait = {}}), Succeeds());
  }

  Placement Place(std::size_t number) const {
    if (number < 2) return {};
    return {.launcher = volume.Enter({}), .flags = {"--data-dir=" + volume.path().string()}};
  }

  absl::Status Send() { return producer.Send(NumberedOrder(1, kOrderBytes)).status(); }

  // By what the follower last measured, which may still include its ballast's room.
  bool LeaderSeesNoRoom() const {
    PatientContext context;
    v1::GetStatusResponse status;
    return v1::Admin::Stub(ChannelTo(brokers[0])).GetStatus(&context, {}, &status).ok() &&
           status.storage().free_bytes() == 0;
  }

  void Drain(std::size_t count) {
    EXPECT_TRUE(WaitUntil([&] {
      const Pulled pulled = consumer.Pull("orders", {.max_messages = 64, .wait = {}}).value();
      if (pulled.deliveries.empty()) return false;
      EXPECT_THAT(consumer.Ack(ReceiptsOf(pulled)), Succeeds());
      count -= pulled.deliveries.size();
      return count == 0;
    })) << count;
  }

  const Volume volume{kVolumeBytes};
  Cluster cluster;
  NodeProcess& small = cluster.Add();
  const std::vector<std::string> brokers{cluster.node(0).address(), cluster.node(1).address()};
  Producer producer =
      Producer::Connect({.brokers = brokers, .group = "shop", .connection = Patiently()}).value();
  Consumer consumer =
      Consumer::Connect({.brokers = brokers, .group = "billing", .connection = Patiently()})
          .value();
};

TEST_F(FollowerDiskTest, SendsAreRefusedBeforeItFillsAndDrainingFreesIt) {
  for (std::size_t total = 0; total * kOrderBytes < kVolumeBytes;) {
    ASSERT_TRUE(WaitUntil([&] { return Send().ok(); }));
    std::size_t sent = 1;
    absl::Status refusal;
    while ((refusal = Send()).ok()) ASSERT_LT(++sent * kOrderBytes, kVolumeBytes);
    EXPECT_THAT(refusal, FailsAs(ErrorKind::kStorageFull, "nearly full on node c"));
    Drain(sent);
    total += sent;
  }
  cluster.AwaitLeader(3);
  EXPECT_THAT(small.log(), ::testing::Not(::testing::HasSubstr("falls behind")));
}

class FilledFollowerDiskTest : public FollowerDiskTest {
 protected:
  FilledFollowerDiskTest() : FollowerDiskTest("5s") {}
};

TEST_F(FilledFollowerDiskTest, ItStaysUpStartsAgainAndCatchesUpOnceThereIsRoom) {
  ASSERT_THAT(Send(), Succeeds());
  ASSERT_TRUE(WaitUntil([&] {
    volume.TakeAll();
    return !std::filesystem::exists(volume.outer_path() / "log.ballast") &&
           volume.free_bytes() == 0 && LeaderSeesNoRoom();
  }));
  // It cannot write the delivery, and is dropped for that.
  Drain(1);
  EXPECT_TRUE(small.Logs("falls behind"));
  NodeProcess& leader = cluster.AwaitLeader(2);
  ASSERT_TRUE(WaitUntil([&] { return Send().ok(); }));

  ASSERT_EQ(small.Stop(), 0);
  ASSERT_EQ(leader.Stop(), 0);
  leader.Start();
  const NodeProcess& next = cluster.AwaitLeader(2);
  volume.TakeAll();
  small.Start();
  EXPECT_TRUE(WaitUntil([&] {
    volume.TakeAll();
    return absl::StrContains(next.log(), "cannot write its promise");
  }));

  volume.GiveBack();
  cluster.AwaitLeader(3);
  Drain(1);
  EXPECT_TRUE(WaitUntil([&] { return Send().ok(); }));
}

}  // namespace
}  // namespace escrow::testing
