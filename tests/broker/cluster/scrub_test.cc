// Real nodes whose files are damaged behind their backs.
#include <filesystem>
#include <fstream>

#include "absl/strings/match.h"
#include "storage/offline/log_walk.h"
#include "tests/broker/cluster/basic_fixture.h"

namespace escrow::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

constexpr int kOrders = 24;
constexpr std::size_t kBytesPerOrder = 2000;

class ScrubTest : public ::testing::Test {
 protected:
  explicit ScrubTest(const std::string& period = "200ms")
      : cluster(Calm({.flags = {"--segment-size=8KiB", "--scrub-period=" + period, kUsualLease}})) {
    Producer producer = ProducerAt({leader.address()});
    for (int number = 0; number < kOrders; ++number)
      EXPECT_THAT(producer.Send(Order(number)), Succeeds());
  }

  static Message Order(int number) {
    Message order = NumberedOrder(number, kBytesPerOrder);
    order.body.insert(0, Mark(number));
    return order;
  }
  static std::string Mark(int number) { return "<order " + std::to_string(number) + ">"; }

  static std::vector<fs::path> SegmentsOf(const NodeProcess& node) {
    std::vector<fs::path> paths;
    for (const auto& entry : fs::directory_iterator(node.data_dir() / "log")) {
      if (entry.path().extension() == ".log") paths.push_back(entry.path());
    }
    std::ranges::sort(paths);
    return paths;
  }

  static void Flip(const fs::path& path, std::size_t offset) {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const auto at = static_cast<std::streamoff>(offset);
    const int byte = file.seekg(at).get();
    ASSERT_TRUE(file.seekp(at).put(static_cast<char>(byte ^ 0x10)).flush());
  }

  static void DamageOrder(const NodeProcess& node, int number) {
    for (const fs::path& path : SegmentsOf(node)) {
      std::string content(fs::file_size(path), '\0');
      std::ifstream(path, std::ios::binary).read(content.data(), std::ssize(content));
      if (const std::size_t at = content.find(Mark(number)); at != std::string::npos)
        return Flip(path, at + 100);
    }
    FAIL() << "no order " << number;
  }

  // All orders that the node's files have whole, or nothing if any part of them is damaged.
  static std::optional<int> WholeOrdersOf(const NodeProcess& node) {
    int orders = 0;
    const auto count = [&](const storage::Boundary& /*batch*/, const storage::Item& item) {
      orders += absl::StrContains(item.content, "<order ") ? 1 : 0;
      return absl::OkStatus();
    };
    storage::WalkResult walk;
    const std::string directory = node.data_dir() / "log";
    const bool is_whole =
        storage::WalkLog(storage::PosixFileSystem(), {.directory = directory}, walk, count).ok() &&
        walk.damage.empty();
    return is_whole ? std::optional(orders) : std::nullopt;
  }

  static void AwaitWhole(const NodeProcess& node) {
    EXPECT_TRUE(WaitUntil([&] { return WholeOrdersOf(node) == kOrders; })) << node.name();
  }

  // As `asked` tells it.
  static bool Counts(const NodeProcess& asked, const NodeProcess& node, std::uint64_t damaged,
                     std::uint64_t mended) {
    return WaitUntil([&] {
      const v1::GetClusterResponse status = asked.Status().value_or(v1::GetClusterResponse());
      return std::ranges::any_of(status.nodes(), [&](const v1::NodeInfo& info) {
        return info.name() == node.name() && info.damaged_segments() == damaged &&
               info.mended_segments() == mended;
      });
    });
  }

  static Bodies AllOrders() {
    Bodies bodies;
    for (int number = 0; number < kOrders; ++number) bodies.push_back(Order(number).body);
    return bodies;
  }

  Consumer ConsumerFor(const std::string& group) const {
    return Consumer::Connect(
               {.brokers = {leader.address()}, .group = group, .connection = Patiently()})
        .value();
  }

  NodeProcess& Third() {
    return *std::ranges::find_if(cluster.nodes(), [&](const NodeProcess& node) {
      return &node != &leader && &node != &follower;
    });
  }

  Cluster cluster;
  NodeProcess& leader = cluster.AwaitLeader(3);
  NodeProcess& follower = cluster.Besides(leader);
  NodeProcess& third = Third();
};

TEST_F(ScrubTest, EveryNodeFindsItsDamageAndMendsItFromWhicheverCopyIsWhole) {
  DamageOrder(follower, 1);
  EXPECT_TRUE(Counts(third, follower, 0, 1));
  Flip(SegmentsOf(leader)[1], 70);
  EXPECT_TRUE(Counts(follower, leader, 0, 1));

  DamageOrder(leader, 9);
  DamageOrder(follower, 10);
  // Each of these is whole on one node only.
  for (const NodeProcess* node : {&leader, &follower}) DamageOrder(*node, 13);
  for (const NodeProcess* node : {&leader, &third}) DamageOrder(*node, 17);
  for (const NodeProcess& node : cluster.nodes()) AwaitWhole(node);

  fs::resize_file(SegmentsOf(leader)[0], 1000);
  fs::remove(SegmentsOf(follower)[1]);
  Flip(SegmentsOf(third)[2], 20);
  for (const NodeProcess& node : cluster.nodes()) AwaitWhole(node);
  EXPECT_EQ(OrdersAt(leader.address()), AllOrders());
  EXPECT_TRUE(WaitUntil([&] { return CtlAt(third, {"cluster", "status"}).exit_code == 0; }));
}

TEST_F(ScrubTest, AMessageIsGivenUpOnlyWhenNoNodeHasItWhole) {
  ASSERT_EQ(third.Stop(), 0);
  cluster.AwaitLeader(2);
  // Neither can mend the other between the two.
  follower.Pause();
  for (const NodeProcess* node : {&leader, &follower}) DamageOrder(*node, 5);
  follower.Resume();
  ASSERT_TRUE(Counts(leader, leader, 1, 0));
  ASSERT_TRUE(Counts(leader, follower, 1, 0));
  EXPECT_THAT(CtlAt(leader, {"status"}).out, HasSubstr("has damage in 1 segment"));
  const auto pull = [&](const std::string& group) {
    return ConsumerFor(group).Pull("orders", {.max_messages = kOrders, .wait = {}}).value();
  };
  const Pulled while_away = pull("early");
  EXPECT_EQ(while_away.deliveries.size(), kOrders - 1);
  EXPECT_TRUE(while_away.damaged.empty());

  DamageOrder(third, 5);
  third.Start();
  ASSERT_TRUE(leader.Logs("no node has those bytes whole"));
  const Pulled lost = pull("late");
  EXPECT_EQ(lost.deliveries.size(), kOrders - 1);
  EXPECT_EQ(lost.damaged.size(), 1);
  const ProcessResult status = CtlAt(leader, {"--json", "cluster", "status"});
  EXPECT_NE(status.exit_code, 0);
  EXPECT_THAT(status.out, ::testing::ContainsRegex(R"("damaged_segments": ?1)"));

  // Flipped back, it is whole on this node.
  ASSERT_EQ(third.Stop(), 0);
  DamageOrder(third, 5);
  third.Start();
  for (const NodeProcess& node : cluster.nodes()) AwaitWhole(node);
  EXPECT_EQ(OrdersAt(leader.address()), AllOrders());
}

class DamageBetweenScrubsTest : public ScrubTest {
 protected:
  DamageBetweenScrubsTest() : ScrubTest("24h") {}
};

TEST_F(DamageBetweenScrubsTest, TheLeaderMendsWhatAConsumerOrANewCopyNeedsBeforeItHandsItOut) {
  DamageOrder(leader, 3);
  EXPECT_EQ(OrdersAt(leader.address()), AllOrders());
  EXPECT_TRUE(Counts(leader, leader, 0, 1));
  DamageOrder(leader, 11);
  const Pulled filtered =
      ConsumerFor("picky").Pull("orders", {.filter = Filter::Tags("12")}).value();
  ASSERT_EQ(filtered.deliveries.size(), 1);
  EXPECT_EQ(filtered.deliveries[0].body(), Order(12).body);

  ASSERT_EQ(third.Stop(), 0);
  third.Wipe();
  DamageOrder(leader, 7);
  Flip(SegmentsOf(leader)[3], 70);
  third.Start();
  cluster.AwaitLeader(3);
  AwaitWhole(third);
  EXPECT_THAT(third.log(), ::testing::Not(HasSubstr("Mending")));
}

TEST_F(DamageBetweenScrubsTest, NodesThatAllStartWithDamagedLogsMendEachOther) {
  for (NodeProcess* node : {&follower, &third, &leader}) node->Kill();
  fs::remove(SegmentsOf(leader)[1]);
  fs::resize_file(SegmentsOf(follower)[2], 0);
  Flip(SegmentsOf(third)[3], 20);
  Flip(SegmentsOf(third)[0], 70);
  for (NodeProcess& node : cluster.nodes()) node.Start();
  EXPECT_EQ(OrdersAt(cluster.AwaitLeader(3).address()), AllOrders());
  for (const NodeProcess& node : cluster.nodes()) AwaitWhole(node);
}

TEST_F(DamageBetweenScrubsTest, ANodeThatIsElectedAndCannotReplayItsLogGivesWayAndCopiesIt) {
  for (NodeProcess* node : {&follower, &third, &leader}) node->Kill();
  fs::remove(SegmentsOf(leader).front());
  // Alone, it is the first to bid.
  const std::size_t earlier_runs = leader.log().size();
  leader.Start();
  ASSERT_TRUE(WaitUntil(
      [&] { return absl::StrContains(leader.log().substr(earlier_runs), "Elected for epoch"); }));
  for (NodeProcess* node : {&follower, &third}) node->Start();
  EXPECT_TRUE(leader.Logs("This node cannot lead"));
  AwaitWhole(leader);
  EXPECT_EQ(OrdersAt(cluster.AwaitLeader(3).address()), AllOrders());
}

TEST_F(DamageBetweenScrubsTest, ANodeThatHasLostEitherEndOfItsLogGetsItBack) {
  ASSERT_EQ(follower.Stop(), 0);
  fs::resize_file(SegmentsOf(follower).back(), 10);
  follower.Start();
  EXPECT_TRUE(follower.Logs("counts as empty until it has caught up"));
  AwaitWhole(follower);
  cluster.AwaitLeader(3);

  ASSERT_EQ(follower.Stop(), 0);
  fs::remove(SegmentsOf(follower).front());
  follower.Start();
  AwaitWhole(follower);
  cluster.AwaitLeader(3);
  JsonAt(leader, {"cluster", "transfer", follower.name()});
  EXPECT_EQ(OrdersAt(follower.address()), AllOrders());
}

}  // namespace
}  // namespace escrow::testing
