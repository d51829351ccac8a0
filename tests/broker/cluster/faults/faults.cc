// What each kind of fault does.
#include <algorithm>
#include <csignal>
#include <fstream>
#include <iostream>

#include "gtest/gtest.h"
#include "tests/broker/cluster/faults/saboteur.h"

namespace escrow::testing {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kPollPause(100);
constexpr std::streamoff kSegmentHeaderBytes = 64;

bool IsInSync(const v1::GetClusterResponse& status, const NodeProcess& node) {
  return std::ranges::any_of(status.nodes(), [&](const v1::NodeInfo& info) {
    return info.name() == node.name() && info.in_sync();
  });
}

// Oldest first. Each is named after the position of its first batch.
std::vector<fs::path> SegmentsIn(const fs::path& data_dir) {
  std::vector<fs::path> segments;
  for (const fs::directory_entry& file : fs::directory_iterator(data_dir / "log")) {
    if (file.path().extension() == ".log") segments.push_back(file.path());
  }
  std::ranges::sort(segments);
  return segments;
}

// EOF once retention has deleted the file.
int ByteAt(const fs::path& file, std::streamoff offset) {
  return std::ifstream(file, std::ios::binary).seekg(offset).get();
}

}  // namespace

void Saboteur::Kill(std::size_t victim) {
  if (testbed_.node(victim).running()) testbed_.node(victim).Kill();
}

void Saboteur::KillAll(std::size_t /*unused*/) {
  // At one stroke, so that none sees another die.
  for (NodeProcess& node : testbed_.cluster().nodes()) node.Signal(SIGSTOP);
  for (std::size_t number = 0; number < Network::kNodes; ++number) Kill(number);
}

void Saboteur::Stop(std::size_t victim) {
  NodeProcess& node = testbed_.node(victim);
  EXPECT_EQ(node.running() ? node.Stop() : 0, 0) << "Node " << node.name();
}

void Saboteur::Wipe(std::size_t victim) {
  Kill(victim);
  testbed_.Wipe(victim);
}

void Saboteur::Pause(std::size_t victim) {
  if (testbed_.node(victim).running()) testbed_.node(victim).Pause();
}

void Saboteur::PauseEtcd(std::size_t /*unused*/) { testbed_.etcd().Signal(SIGSTOP); }

std::vector<std::size_t> Saboteur::SomePeersOf(std::size_t node) {
  std::vector<std::size_t> peers = {(node + 1) % Network::kNodes, (node + 2) % Network::kNodes};
  std::ranges::shuffle(peers, random_);
  if (OneIn(2)) peers.pop_back();
  return peers;
}

void Saboteur::CutBothWays(std::size_t node, const std::vector<std::size_t>& others) {
  for (const std::size_t other : others) {
    testbed_.network()->Cut(other, node);
    testbed_.network()->Cut(node, other);
  }
}

void Saboteur::Isolate(std::size_t victim) {
  CutBothWays(victim,
              {(victim + 1) % Network::kNodes, (victim + 2) % Network::kNodes, Network::kEtcd});
  // An isolated leader that clients still reach must tell them nothing.
  if (OneIn(2)) CutBothWays(victim, {Network::kClients});
}

void Saboteur::CutFromPeers(std::size_t victim) { CutBothWays(victim, SomePeersOf(victim)); }

void Saboteur::CutOneWay(std::size_t victim) {
  const bool inward = OneIn(2);
  for (const std::size_t peer : SomePeersOf(victim)) {
    inward ? testbed_.network()->Cut(peer, victim) : testbed_.network()->Cut(victim, peer);
  }
}

void Saboteur::CutFromEtcd(std::size_t victim) { CutBothWays(victim, {Network::kEtcd}); }

Saboteur::Clock::time_point Saboteur::UnderLoad(void (Saboteur::*apply)(std::size_t),
                                                std::size_t victim) {
  const Pace::Hurry hurry(load_.pace());
  EXPECT_TRUE(load_.Progresses());
  const Clock::time_point applied_at = Clock::now();
  (this->*apply)(victim);
  return applied_at;
}

void Saboteur::KillLeader(std::size_t leader) {
  const Clock::time_point killed_at = UnderLoad(&Saboteur::Kill, leader);
  pauses_["the leader's kill"].push_back(load_.Probe().get() - killed_at);
}

void Saboteur::RestartLeader(std::size_t leader) {
  const Clock::time_point killed_at = UnderLoad(&Saboteur::Kill, leader);
  std::future<Clock::time_point> probe = load_.Probe();
  testbed_.Start(leader);
  pauses_["the leader's kill and restart"].push_back(probe.get() - killed_at);
}

void Saboteur::KillAllForTwo(std::size_t absent) {
  UnderLoad(&Saboteur::KillAll, absent);
  const std::size_t first = (absent + 1) % Network::kNodes;
  const std::size_t second = (absent + 2) % Network::kNodes;
  testbed_.Start(first);
  v1::GetClusterResponse roster;
  EXPECT_TRUE(WaitUntil([&] { return (roster = StatusOf(testbed_.node(first))).epoch() > 0; }));
  testbed_.Start(second);
  const Clock::time_point started_at = Clock::now();
  // On a busy machine, one of the two may have dropped out of sync just before the kill.
  if (!IsInSync(roster, testbed_.node(first)) || !IsInSync(roster, testbed_.node(second))) return;
  pauses_["the start of two of three nodes"].push_back(load_.Probe().get() - started_at);
}

void Saboteur::WipeEtcd(std::size_t /*unused*/) {
  testbed_.etcd().Wipe();
  RecoverFromEtcdsLoss();
}

void Saboteur::RestoreEtcd(std::size_t /*unused*/) {
  const fs::path snapshot = files_.path() / "snapshot";
  if (snapshot_epoch_ == 0) {
    testbed_.etcd().Snapshot(snapshot);
    const NodeProcess& leader = AwaitWhole(testbed_.cluster());
    EXPECT_TRUE(WaitUntil([&] { return (snapshot_epoch_ = StatusOf(leader).epoch()) > 0; }));
  }
  // A snapshot of the present roster would need no recovery.
  if (snapshot_epoch_ >= epoch_) {
    leader_ = (testbed_.NumberOf(AwaitWhole(testbed_.cluster())) + 1) % Network::kNodes;
    MakeLeader(testbed_.cluster(), testbed_.node(leader_));
  }
  testbed_.etcd().Restore(snapshot);
  RecoverFromEtcdsLoss();
  // So that the next is sometimes of the last round, and sometimes much older.
  if (OneIn(2)) snapshot_epoch_ = 0;
}

// Before the operator notices, the leader may have restarted, or every node.
void Saboteur::RecoverFromEtcdsLoss() {
  if (OneIn(2)) {
    OneIn(2) ? Kill(leader_) : KillAll(leader_);
    Repair();
  }
  const NodeProcess& asked = testbed_.node(random_() % Network::kNodes);
  const auto needs_recovery = [&] {
    return StatusOf(asked).needs() == v1::GetClusterResponse::RECOVERY;
  };
  EXPECT_TRUE(WaitUntil(needs_recovery, kPatience, kPollPause))
      << StatusOf(asked).ShortDebugString();
  ProcessResult result;
  const auto recovers = [&] {
    result = RunProcess(
        {BinaryPath("escrowctl"), "--broker", asked.address(), "cluster", "recover", "--yes"});
    return result.exit_code == 0;
  };
  EXPECT_TRUE(WaitUntil(recovers, kPatience, kPollPause)) << result;
}

// Another program takes all the room, and keeps taking what the node frees.
void Saboteur::FillDisk(std::size_t /*unused*/) {
  const NodeProcess& full = testbed_.node(Testbed::kNodeOnVolume);
  const NodeProcess& other = testbed_.node(random_() % Testbed::kNodeOnVolume);
  if (OneIn(2) && leader_ == Testbed::kNodeOnVolume) MakeLeader(testbed_.cluster(), other);
  load_.ExcuseFullDisk(true);
  const auto is_left_behind = [&] {
    testbed_.volume().TakeAll();
    return !IsInSync(StatusOf(other), full);
  };
  // What the node's files have room for already may last longer than this.
  std::ignore = WaitUntil(is_left_behind, std::chrono::seconds(3), kPollPause);
  testbed_.volume().GiveBack();
  EXPECT_TRUE(load_.Progresses());
}

// Flips a bit in a segment that is no longer written.
void Saboteur::Rot(std::size_t victim) {
  std::vector<fs::path> segments;
  const auto has_old_segment = [&] {
    segments = SegmentsIn(testbed_.DataDirOf(victim));
    return segments.size() > 1;
  };
  ASSERT_TRUE(WaitUntil(has_old_segment, kPatience, kPollPause));
  const std::size_t rank = random_() % (segments.size() - 1);
  const fs::path& segment = segments[rank];
  const std::uint64_t size = std::stoull(segments[rank + 1].stem()) - std::stoull(segment.stem());
  const auto offset = kSegmentHeaderBytes + static_cast<std::streamoff>(random_() % size);

  // Through one descriptor, since retention may rename the file at any time.
  std::fstream file(segment, std::ios::binary | std::ios::in | std::ios::out);
  const int rotten = file.seekg(offset).get() ^ (1 << random_() % 8);
  file.seekp(offset).put(static_cast<char>(rotten)).flush();
  const auto is_gone = [&] { return ByteAt(segment, offset) != rotten; };
  EXPECT_TRUE(WaitUntil(is_gone, kPatience, kPollPause)) << segment << " at " << offset;
  std::cout << "  " << segment.filename().string() << " at " << offset
            << (fs::exists(segment) ? " was mended\n" : " was deleted by retention\n");
}

}  // namespace escrow::testing
