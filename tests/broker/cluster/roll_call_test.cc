// What nodes make of lineages, and of each other's reports while etcd has no roster.
#include "broker/cluster/founding/roll_call.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "broker/cluster/founding/lineage.h"

namespace escrow::cluster {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr std::size_t kMinInSync = 2;

peers::Lineage LineageWith(const std::vector<std::uint64_t>& stamps) {
  peers::Lineage lineage;
  for (const std::uint64_t stamp : stamps) Extend(lineage, stamp);
  return lineage;
}

TEST(Lineage, ARestoredRosterDoesNotDescendHoweverOftenItIsWritten) {
  const peers::Lineage known = LineageWith({1, 2, 3});
  EXPECT_TRUE(Descends(known, known));
  EXPECT_TRUE(Descends(LineageWith({1, 2, 3, 4}), known));
  peers::Lineage restored = LineageWith({1, 2});
  for (int writes = 0; writes <= kStampsKept; ++writes) {
    ASSERT_FALSE(Descends(restored, known)) << writes;
    Extend(restored, 9);
  }
  EXPECT_EQ(restored.stamps_size(), kStampsKept);
  EXPECT_TRUE(Descends(LineageOfRecovery(1), known));
}

TEST(Lineage, ALeaderMayBeBehindButNeitherAsideNorOutOfSight) {
  const peers::Lineage own = LineageWith({1, 2, 3});
  EXPECT_TRUE(MayFollow(own, LineageWith({1, 2})));
  EXPECT_FALSE(MayFollow(own, LineageWith({1, 9})));
  EXPECT_FALSE(MayFollow(own, LineageWith({1, 2, 9, 9})));
  EXPECT_FALSE(MayFollow(LineageOfRecovery(1), own));
}

class RollCallTest : public ::testing::Test {
 protected:
  // A halted member of a, b and c, which has written its log under the last of `stamps`.
  Entry& Report(const std::string& name, std::uint64_t epoch, std::uint64_t end,
                const std::vector<std::uint64_t>& stamps = {1, 2}) {
    Entry& entry = *call.add_entries();
    entry.mutable_member()->set_name(name);
    entry.set_has_data(end > 0);
    entry.set_halted(true);
    entry.mutable_last()->set_epoch(epoch);
    entry.mutable_last()->set_end(end);
    peers::Identity& identity = *entry.mutable_identity();
    identity.set_node(name);
    identity.set_cluster_id(7);
    identity.set_promised(epoch);
    identity.set_written_under(stamps.size());
    *identity.mutable_roster()->mutable_lineage() = LineageWith(stamps);
    for (const char* member : {"a", "b", "c"}) identity.mutable_roster()->add_members(member);
    return entry;
  }
  // The refusal.
  std::string Begin(const Names& without = {}) {
    return BeginRecovery(without, kMinInSync, call).value_or(v1::Error()).message();
  }
  peers::Roster End() const { return EndRecovery(call, kMinInSync).value_or(peers::Roster()); }

  peers::RollCall call;
};

TEST_F(RollCallTest, TheHighestLogsAreInSyncOnceAllHaveHalted) {
  Report("a", 3, 100);
  Report("b", 2, 900).mutable_identity()->set_promised(5);
  Entry& last = Report("c", 3, 100);
  EXPECT_FALSE(EndRecovery(call, kMinInSync)) << "Nobody has asked.";
  last.set_halted(false);
  ASSERT_EQ(Begin(), "");
  EXPECT_FALSE(EndRecovery(call, kMinInSync));
  call.mutable_entries(2)->set_halted(true);
  EXPECT_THAT(End().in_sync(), ElementsAre("a", "c"));
  EXPECT_EQ(End().epoch(), 5);
  EXPECT_EQ(End().members_size(), 3);
}

TEST_F(RollCallTest, AnEmptyLogStandsForNobody) {
  Report("a", 1, 100);
  Report("b", 0, 0);
  EXPECT_THAT(Begin(), HasSubstr("reported by nodes b, c"));
  EXPECT_THAT(Begin({"c"}), HasSubstr("reported by node b"));
  EXPECT_EQ(call.recovery(), 0);
  ASSERT_EQ(Begin({"b", "c"}), "");
  EXPECT_THAT(End().left_out(), ElementsAre("b", "c"));
}

TEST_F(RollCallTest, TheLatestRosterSaysWhoTheMembersAre) {
  Report("a", 1, 100);
  Report("b", 1, 100, {1, 2, 3}).mutable_identity()->mutable_roster()->set_members(2, "d");
  EXPECT_THAT(Begin(), HasSubstr("reported by node d,"));
}

TEST_F(RollCallTest, TheLatestRosterSaysWhoIsStillLeftOut) {
  Report("a", 1, 100).mutable_identity()->mutable_roster()->add_left_out("back and removed");
  Report("b", 1, 100, {1, 2, 3}).mutable_identity()->mutable_roster()->add_left_out("gone");
  ASSERT_EQ(Begin({"c"}), "");
  EXPECT_THAT(End().left_out(), ElementsAre("gone", "c"));
}

TEST_F(RollCallTest, AStaleNodesLaterEpochDoesNotWinOverConfirmedWork) {
  Report("a", 1, 900, {1, 2, 3});
  Report("b", 1, 900, {1, 2, 3});
  Report("c", 2, 100, {1, 2, 9});
  EXPECT_TRUE(HasForked(call));
  EXPECT_THAT(Begin(), HasSubstr("nodes a, b and node c have had different leaders"));
  ASSERT_EQ(Begin({"c"}), "");
  EXPECT_THAT(End().in_sync(), ElementsAre("a", "b"));
}

TEST_F(RollCallTest, ABidOnARestoredRosterIsNoFork) {
  Report("a", 1, 900, {1, 2, 3});
  Report("b", 1, 900, {1, 2, 3});
  Report("c", 1, 100, {1, 2, 9}).mutable_identity()->set_written_under(2);
  EXPECT_EQ(Begin(), "");
}

TEST_F(RollCallTest, NodesOfTwoClustersAreNotMerged) {
  Report("a", 1, 100);
  Report("b", 1, 100);
  Report("c", 1, 900).mutable_identity()->set_cluster_id(8);
  EXPECT_THAT(Begin(), HasSubstr("different clusters"));
}

TEST_F(RollCallTest, OneDiskOfAnEarlierReleaseIsNotTakenForTheWholeCluster) {
  Report("a", 1, 100).mutable_identity()->clear_roster();
  EXPECT_THAT(Begin(), HasSubstr("too few"));
  Report("b", 1, 200).mutable_identity()->clear_roster();
  ASSERT_EQ(Begin(), "");
  EXPECT_THAT(End().in_sync(), ElementsAre("b"));
}

}  // namespace
}  // namespace escrow::cluster
