// Who leads after a fault, and how soon.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_replace.h"
#include "storage/log/segment.h"
#include "tests/broker/cluster/virtual_cluster.h"

namespace escrow::cluster {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kIdentity = "node/CLUSTER";
// Leaves half of the promised second to real disks, TLS and clients.
constexpr core::Millis kFastFailover = 500ms;

class ElectionStory : public ::testing::Test, public VirtualCluster {
 protected:
  std::uint64_t elections() const { return roster().epoch() - first_epoch_; }
  void KillAll() {
    for (Machine* machine : {&a, &b, &c}) machine->Kill();
  }
  void ExpectToWaitForA() {
    b.Start();
    c.Start();
    EXPECT_EQ(c.TimeToSend(20s), 20s);
    const std::uint64_t before = elections();
    Pass(30s);
    EXPECT_EQ(elections(), before);
    a.Start();
    EXPECT_LT(c.TimeToSend(), 2s);
  }

 private:
  const std::uint64_t first_epoch_ = roster().epoch();
};

TEST_F(ElectionStory, ADeadProcessIsReplacedWithoutWaitingForItsLease) {
  for (std::uint64_t kills = 1; kills <= 4; ++kills) {
    Machine& dead = leader();
    dead.Kill();
    EXPECT_LT((&dead == &c ? b : c).TimeToSend(), kFastFailover);
    EXPECT_EQ(elections(), kills);
    dead.Start();
    ASSERT_TRUE(PassUntil([&] { return roster().in_sync_size() == 3; }));
    Pass(1s);
  }
}

TEST_F(ElectionStory, ADeadLeaderWhoseAddressFallsSilentIsNotWaitedFor) {
  a.Kill();
  Pass(kTick);
  Cut(a, b);
  Cut(a, c);
  EXPECT_LT(c.TimeToSend(), kFastFailover);
}

TEST_F(ElectionStory, ALeaderThatIsRestartedAtOnceDoesNotSlowTheFailover) {
  for (core::Millis down = 0ms; down <= 300ms; down += 20ms) {
    Machine& dead = leader();
    dead.Kill();
    Pass(down);
    dead.Start();
    EXPECT_LT(down + (&dead == &c ? b : c).TimeToSend(), kFastFailover) << down.count();
    ASSERT_TRUE(PassUntil([&] { return roster().in_sync_size() == 3; }));
    Pass(1s);
  }
}

TEST_F(ElectionStory, ASilentLeaderKeepsItsLease) {
  a.is_paused = true;
  Pass(kLease - 400ms);
  EXPECT_EQ(elections(), 0);
  EXPECT_LT(c.TimeToSend(), 400ms + kFastFailover);
}

// Such a node bids once the lease has ended, or a second later if it is untrusted.
TEST_F(ElectionStory, ANodeThatWouldRaiseTheFormatGivesWayToThoseOfTheLastRelease) {
  SetRosterFormat(storage::kFormatVersion - 1);
  Pass(1s);
  a.Kill();
  Pass(kLease + 1s);
  EXPECT_EQ(elections(), 0);
  EXPECT_LT(c.TimeToSend(), 1s);
  EXPECT_EQ(roster().format(), storage::kFormatVersion);
}

TEST_F(ElectionStory, ALeaderWhoseLinksAreResetStays) {
  for (int i = 0; i < 20; ++i) {
    ResetLinks(a, b);
    if (i % 2 == 0) ResetLinks(a, c);
    Pass(i * 35ms);
  }
  EXPECT_LT(b.TimeToSend(), 1s);
  EXPECT_EQ(elections(), 0);
}

TEST_F(ElectionStory, ALeaderThatLosesOneFollowerForGoodStays) {
  ResetLinks(a, b);
  Cut(a, b);
  Pass(20s);
  EXPECT_THAT(roster().in_sync(), ElementsAre("a", "c"));
  EXPECT_EQ(elections(), 0);
}

TEST_F(ElectionStory, ALaggardThatIsDroppedDoesNotDeposeTheLeader) {
  b.is_paused = true;
  EXPECT_LT(a.TimeToSend(), 3s);
  b.is_paused = false;
  ASSERT_TRUE(PassUntil([&] { return roster().in_sync_size() == 3; }));
  Pass(5s);
  EXPECT_EQ(elections(), 0);
}

TEST_F(ElectionStory, ALeaderThatIsLeftAloneKeepsItsEpochAndGoesOnWhenANodeReturns) {
  b.Kill();
  c.Kill();
  Pass(60s);
  c.Start();
  EXPECT_LT(a.TimeToSend(), kFastFailover);
  Pass(10s);
  EXPECT_EQ(elections(), 0);
}

TEST_F(ElectionStory, AFollowerThatIsLeftAloneIsElectedOnceHoweverOftenItRestarts) {
  a.Kill();
  b.Kill();
  for (int i = 0; i < 3; ++i) {
    Pass(15s);
    c.Kill();
    c.Start();
  }
  EXPECT_EQ(elections(), 1);
  b.Start();
  EXPECT_LT(c.TimeToSend(), 3s);
}

TEST_F(ElectionStory, ALeaderThatReachesOnlyEtcdIsReplaced) {
  Cut(a, b);
  Cut(a, c);
  Pass(2s + kTick);
  EXPECT_LT(c.TimeToSend(), 4s);
  Pass(20s);
  EXPECT_EQ(elections(), 1);
}

TEST_F(ElectionStory, ALeaderThatIsHeardButCannotHearIsReplaced) {
  Block(b, a);
  Block(c, a);
  EXPECT_LT(c.TimeToSend(), 6s);
  Pass(20s);
  EXPECT_EQ(elections(), 1);
}

TEST_F(ElectionStory, NodesThatAreAllApartHoldNoElectionUntilTwoOfThemMeet) {
  Cut(a, b);
  Cut(a, c);
  Cut(b, c);
  Pass(60s);
  EXPECT_EQ(elections(), 0);
  Heal(b, c);
  EXPECT_LT(c.TimeToSend(), 3s);
  EXPECT_EQ(elections(), 1);
}

TEST_F(ElectionStory, AMajorityResumesWithoutTheThird) {
  KillAll();
  b.Start();
  c.Start();
  EXPECT_LT(c.TimeToSend(), kLease + 3s);
  EXPECT_THAT(roster().in_sync(), ElementsAre("b", "c"));
}

TEST_F(ElectionStory, AMajorityWithOlderDisksGivesWayToANodeThatComesAMomentLater) {
  const Files older_b = b.ReadDisk();
  const Files older_c = c.ReadDisk();
  a.TimeToSend();
  KillAll();
  b.ReplaceDisk(older_b);
  c.ReplaceDisk(older_c);
  b.Start();
  c.Start();
  ASSERT_TRUE(PassUntil([&] { return elections() == 1; }));
  Pass(500ms);
  a.Start();
  EXPECT_LT(c.TimeToSend(), 2s);
  EXPECT_EQ(roster().leader(), "a");
}

// The others cannot tell whether what they lack was confirmed.
TEST_F(ElectionStory, ALongerLogWhoseNodeCannotBidIsWaitedForInOneEpochUntilThatNodeIsGone) {
  Cut(a, b);
  Cut(a, c);
  a.TimeToSend(50ms);
  KillAll();
  Pass(50ms);
  Heal(a, b);
  Heal(a, c);
  a.Start();
  Pass(500ms);
  a.reaches_etcd = false;
  b.Start();
  c.Start();
  EXPECT_EQ(c.TimeToSend(20s), 20s);
  EXPECT_EQ(elections(), 1);
  a.Kill();
  EXPECT_LT(c.TimeToSend(), 3s);
}

TEST_F(ElectionStory, AnEmptyDiskDoesNotCount) {
  KillAll();
  b.ReplaceDisk({});
  ExpectToWaitForA();
}

TEST_F(ElectionStory, ADiskOfTheLastReleaseDoesNotCount) {
  KillAll();
  Files files = b.ReadDisk();
  ASSERT_EQ(absl::StrReplaceAll({{"intact: true", ""}}, &files.at(kIdentity)), 1);
  b.ReplaceDisk(files);
  ExpectToWaitForA();
}

TEST_F(ElectionStory, ADeposedLeaderThatWritesARestoredRosterIsNoFork) {
  const peers::Roster backup = roster();
  a.reaches_etcd = false;
  Cut(a, b);
  Cut(a, c);
  ASSERT_LT(c.TimeToSend(), 10s);
  b.Kill();
  c.Kill();
  RestoreEtcd(backup);
  a.reaches_etcd = true;
  ASSERT_TRUE(PassUntil([&] { return roster().lineage().serial() > backup.lineage().serial(); }));
  Pass(1s);
  b.Start();
  c.Start();
  ASSERT_TRUE(PassUntil([&] { return roster().roll_call().entries_size() == 3; }));
  ASSERT_EQ(c.Recover(), "");
  ASSERT_TRUE(PassUntil([&] { return roster().cluster_id() != 0; }));
  EXPECT_THAT(roster().in_sync(), ElementsAre("b", "c"));
  Heal(a, b);
  Heal(a, c);
  EXPECT_LT(a.TimeToSend(), 5s);
}

// The parameter says whether the file CLUSTER outlives the log.
class PartialCopyStory : public ElectionStory, public ::testing::WithParamInterface<bool> {};

TEST_P(PartialCopyStory, ALogThatWasCopiedOnlyInPartDoesNotCount) {
  for (int i = 0; i < 20; ++i) a.TimeToSend(1s, std::string(40 * kKiB, '.'));
  const std::string identity = b.ReadDisk().at(kIdentity);
  ASSERT_THAT(identity, HasSubstr("intact: true"));
  // So b stays in sync.
  a.reaches_etcd = false;
  b.Kill();
  b.ReplaceDisk(GetParam() ? Files{{kIdentity, identity}} : Files{});
  b.Start();
  ASSERT_TRUE(PassUntil([&] { return b.ReadDisk().size() > 4; }));
  KillAll();
  ASSERT_LT(b.ReadDisk().size(), c.ReadDisk().size());
  ASSERT_EQ(roster().in_sync_size(), 3);
  a.reaches_etcd = true;
  ExpectToWaitForA();
}

INSTANTIATE_TEST_SUITE_P(, PartialCopyStory, ::testing::Bool());

}  // namespace
}  // namespace escrow::cluster
