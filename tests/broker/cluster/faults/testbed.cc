#include "tests/broker/cluster/faults/testbed.h"

#include <algorithm>
#include <utility>

#include "common/units.h"
#include "gtest/gtest.h"

namespace escrow::testing {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kVolumeBytes = 256 * kMiB;
// Each question takes a connection of its own, which a long run cannot afford more often.
constexpr std::chrono::milliseconds kStatusPause(150);

std::vector<std::string> FlagsOfEveryRelease() {
  return {"--leader-lease=2s",      "--replica-timeout=1s",       "--check-after=500ms",
          "--check-interval=500ms", "--check-interval-max=500ms", "--check-timeout=2s",
          "--max-checks=1000",      "--segment-size=256KiB",      "--retention=10s"};
}

std::vector<std::string> FlagsOfThisRelease() {
  // Every producer knows every verdict, so a "roll back" from any of them may be final.
  return {"--rollback-grace=0s", "--scrub-rate=64MiB", "--scrub-period=2s"};
}

}  // namespace

v1::GetClusterResponse StatusOf(const NodeProcess& node) {
  return node.Status().value_or(v1::GetClusterResponse());
}

NodeProcess& AwaitWhole(Cluster& cluster) {
  const auto looks_whole = [&] {
    const v1::GetClusterResponse status = StatusOf(cluster.node(0));
    return !status.leader().empty() && status.outage().empty() &&
           std::ranges::all_of(status.nodes(), &v1::NodeInfo::in_sync);
  };
  NodeProcess* leader = nullptr;
  std::uint64_t committed = 0;
  const auto has_it = [&](const v1::NodeInfo& node) { return node.position() >= committed; };
  const auto is_whole = [&] {
    leader = &cluster.AwaitLeader(cluster.nodes().size());
    const v1::GetClusterResponse status = StatusOf(*leader);
    if (committed == 0) committed = status.committed();
    return status.committed() > 0 && std::ranges::all_of(status.nodes(), has_it);
  };
  // This asks one node where the rest asks them all, and says what is wrong.
  std::ignore = WaitUntil(looks_whole, kPatience, kStatusPause);
  EXPECT_TRUE(WaitUntil(is_whole, kPatience, kStatusPause)) << StatusOf(*leader).ShortDebugString();
  return *leader;
}

void MakeLeader(Cluster& cluster, const NodeProcess& node) {
  const auto leads = [&] {
    if (&AwaitWhole(cluster) == &node) return true;
    RunProcess(
        {BinaryPath("escrowctl"), "--broker", node.address(), "cluster", "transfer", node.name()});
    return false;
  };
  EXPECT_TRUE(WaitUntil(leads)) << "Node " << node.name() << " does not become the leader.";
}

Testbed::Testbed(const Network* network, fs::path old_broker)
    : network_(network),
      old_broker_(std::move(old_broker)),
      volume_(network != nullptr ? std::make_optional<Volume>(kVolumeBytes) : std::nullopt),
      cluster_(Options()) {
  if (old_broker_.empty()) return;
  for (std::size_t number = 0; number < Network::kNodes; ++number) {
    fs::create_symlink(fs::absolute(old_broker_), ProgramOf(number));
    cluster_.Add().Start();
  }
  AwaitWhole(cluster_);
}

ClusterOptions Testbed::Options() {
  ClusterOptions options{.nodes = 0, .flags = FlagsOfEveryRelease()};
  if (old_broker_.empty()) {
    options.nodes = Network::kNodes;
    std::ranges::copy(FlagsOfThisRelease(), std::back_inserter(options.flags));
  }
  if (network_ != nullptr) network_->Place(options);
  options.place = [this, in_network = options.place](std::size_t number) {
    return Place(number, in_network ? in_network(number) : Placement());
  };
  return options;
}

Placement Testbed::Place(std::size_t number, Placement placement) const {
  std::vector<std::string>& launcher = placement.launcher;
  if (volume_ && number == kNodeOnVolume) {
    std::ranges::copy(volume_->Enter({}), std::back_inserter(launcher));
    placement.flags.push_back("--data-dir=" + (volume_->path() / "data").string());
  }
  if (!old_broker_.empty()) {
    launcher.insert(launcher.end(), {"sh", "-c", R"(shift; exec "$0" "$@")", ProgramOf(number)});
  }
  return placement;
}

fs::path Testbed::ProgramOf(std::size_t number) const {
  return files_.path() / ("escrow-broker-" + std::to_string(number));
}

std::size_t Testbed::NumberOf(const NodeProcess& node) {
  std::size_t number = 0;
  while (&cluster_.node(number) != &node) ++number;
  return number;
}

fs::path Testbed::DataDirOf(std::size_t number) {
  return volume_ && number == kNodeOnVolume ? volume_->outer_path() / "data"
                                            : node(number).data_dir();
}

void Testbed::Start(std::size_t number) {
  node(number).Start(IsOld(number) ? std::vector<std::string>() : FlagsOfThisRelease());
}

void Testbed::Wipe(std::size_t number) { fs::remove_all(DataDirOf(number)); }

void Testbed::Upgrade(std::size_t number) {
  fs::remove(ProgramOf(number));
  fs::create_symlink(BinaryPath("escrow-broker"), ProgramOf(number));
}

bool Testbed::IsOld(std::size_t number) const {
  return !old_broker_.empty() && fs::read_symlink(ProgramOf(number)) == fs::absolute(old_broker_);
}

}  // namespace escrow::testing
