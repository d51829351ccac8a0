// Real nodes with their default reserve, of which one follower has a small volume.
#include <fstream>

#include "absl/strings/strip.h"
#include "common/units.h"
#include "escrow/v1/admin.grpc.pb.h"
#include "tests/broker/host/sdk_client.h"
#include "tests/broker/host/volume.h"
#include "tests/broker/host/wire_client.h"
#include "tests/support/cluster.h"
#include "tests/support/fault_proxy.h"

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
  // Its start frees the index's room, which has to be gone again before it hears of the new epoch.
  FaultProxy to_etcd(std::string(absl::StripPrefix(cluster.etcd().endpoints(), "http://")));
  to_etcd.RefuseConnections();
  small.Start({"--etcd=" + to_etcd.address()});
  ASSERT_TRUE(small.Logs("etcd cannot be reached"));
  volume.TakeAll();
  to_etcd.Heal();
  EXPECT_TRUE(next.Logs("cannot write its promise"));

  volume.GiveBack();
  cluster.AwaitLeader(3);
  Drain(1);
  EXPECT_TRUE(WaitUntil([&] { return Send().ok(); }));
}

// Without an inode for its next segment, a write fails that every measurement has found room for.
TEST(UnforeseenFullDisk, EndsNeitherAFirstCopyNorAFollowerNorALeader) {
  const Volume volume(kVolumeBytes, /*files=*/200);
  const std::filesystem::path hoard = volume.outer_path() / "hoard";
  const auto take_inodes = [&] {
    std::error_code full;
    std::filesystem::create_directory(hoard, full);
    for (int name = 0; std::ofstream(hoard / std::to_string(name)).is_open();) ++name;
  };
  Cluster cluster({.nodes = 2,
                   .flags = {"--replica-timeout=3s", "--segment-size=64KiB"},
                   .place = [&](std::size_t number) -> Placement {
                     if (number < 2) return {};
                     return {.launcher = volume.Enter({}),
                             .flags = {"--data-dir=" + volume.path().string()}};
                   }});
  Producer producer =
      Producer::Connect(
          {.brokers = cluster.addresses(), .group = "shop", .connection = Patiently()})
          .value();
  int sent = 0;
  const auto send_segments = [&](int count) {
    for (; count > 0; --count)
      ASSERT_THAT(producer.Send(NumberedOrder(sent++, kOrderBytes)), Succeeds());
  };
  const auto make_room = [&] {
    std::filesystem::remove_all(hoard);
    return std::ref(cluster.AwaitLeader(3));
  };

  // The log has more segments than there are inodes left.
  send_segments(40);
  take_inodes();
  for (int name = 0; name < 30; ++name) std::filesystem::remove(hoard / std::to_string(name));
  NodeProcess& small = cluster.Add();
  small.Start();
  ASSERT_TRUE(small.Logs("falls behind the leader: cannot open"));
  make_room();

  take_inodes();
  send_segments(3);
  cluster.AwaitLeader(2);
  const NodeProcess& leader = make_room();

  v1::TransferLeadershipRequest request;
  request.set_to(small.name());
  v1::TransferLeadershipResponse response;
  PatientContext context;
  ASSERT_TRUE(v1::Admin::Stub(ChannelTo(leader.address()))
                  .TransferLeadership(&context, request, &response)
                  .ok());
  ASSERT_TRUE(small.Logs("Leading epoch"));
  cluster.AwaitLeader(3);
  take_inodes();
  send_segments(3);
  EXPECT_TRUE(small.Logs("its disk is full"));
  make_room();

  Consumer consumer = ConsumerOf(small, "none");
  EXPECT_EQ(consumer.Read("orders").value().end_offset, sent);
}

}  // namespace
}  // namespace escrow::testing
