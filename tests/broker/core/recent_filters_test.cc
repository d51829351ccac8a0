// Consumers of one group whose filters differ.
#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

// A body is its tag.
class RecentFiltersTest : public BrokerTest {
 protected:
  void SendTagged(std::initializer_list<const char*> tags, const std::string& key = "") {
    for (const char* tag : tags) {
      Call("send { messages { topic: 't' tag: '$0' body: '$0' ordering_key: '$1' } }", tag, key);
    }
  }
  v1::PullResponse PullWith(const std::string& tags, const std::string& more = "") {
    return Call("pull { group: 'g' topic: 't' filter { tags: '$0' } $1 }", tags, more).pull();
  }
  std::vector<std::string> DrainWith(const std::string& tags, const std::string& more = "") {
    std::vector<v1::Delivery> all;
    for (auto got = PullWith(tags, more); !got.deliveries().empty(); got = PullWith(tags, more)) {
      for (const v1::Delivery& delivery : got.deliveries()) Ack(all.emplace_back(delivery));
    }
    return BodiesOf(all);
  }
  void KeepPulling(const std::string& tags, core::Millis duration) {
    for (; duration > 0ms; duration -= 5min) {
      Advance(5min);
      DrainWith(tags);
    }
  }
  v1::GroupInfo Progress() {
    const v1::Reply reply = Call("list_groups { group: 'g' }");
    return *reply.list_groups().groups().rbegin();
  }
  v1::Reply Forget(const std::string& filter) {
    return Call("forget_filter { group: 'g' topic: 't' filter: '$0' }", filter);
  }
};

TEST_F(RecentFiltersTest, WhatAnotherFilterWantsWaitsForItAndTheRestIsCounted) {
  DrainWith("refunded||paid");
  SendTagged({"refunded", "paid", "noise", "refunded", "paid"});
  OutliveTheLog();
  EXPECT_THAT(DrainWith("paid"), ElementsAre("paid", "paid"));
  OutliveTheLog();
  const v1::GroupInfo progress = Progress();
  EXPECT_EQ(progress.lag(), 2);
  EXPECT_EQ(progress.unclaimed(), 2);
  EXPECT_EQ(progress.skipped(), 1);
  ASSERT_THAT(progress.filters(), SizeIs(2));
  EXPECT_EQ(progress.filters(0).filter().tags(), "paid || refunded");
  EXPECT_EQ(progress.filters(1).skipped(), 1);
  EXPECT_THAT(DrainWith("paid || refunded"), ElementsAre("refunded", "refunded"));
  EXPECT_THAT(Progress().filters(), SizeIs(2));
}

TEST_F(RecentFiltersTest, EachWaitingPullGetsItsOwn) {
  const char* pull = "pull { group: 'g' topic: 't' wait_ms: 9000 filter { tags: '$0' } }";
  const std::uint64_t paid = Post(admin, absl::Substitute(pull, "paid"));
  const std::uint64_t refunded = Post(admin, absl::Substitute(pull, "refunded"));
  SendTagged({"refunded"});
  EXPECT_THAT(BodiesOf(replies[refunded].pull().deliveries()), ElementsAre("refunded"));
  EXPECT_FALSE(replies.contains(paid));
}

TEST_F(RecentFiltersTest, MoreMayWaitThanMayBeUnacknowledged) {
  options.core.max_unacked_per_subscription = 2;
  Restart();
  DrainWith("*");
  for (int i = 0; i < 100; ++i) SendTagged({"refunded"}, i % 2 == 0 ? "" : std::to_string(i));
  SendTagged({"paid"});
  EXPECT_THAT(DrainWith("paid"), ElementsAre("paid"));
  EXPECT_THAT(DrainWith("*"), SizeIs(100));
}

TEST_F(RecentFiltersTest, ARedeliveryGoesOnlyToAFilterThatWantsIt) {
  SendTagged({"refunded"});
  EXPECT_THAT(PullWith("refunded").deliveries(), SizeIs(1));
  Advance(30s);
  EXPECT_THAT(DrainWith("paid"), IsEmpty());
  EXPECT_THAT(DrainWith("refunded"), SizeIs(1));
}

TEST_F(RecentFiltersTest, AKeyKeepsItsOrderAcrossFilters) {
  DrainWith("refunded");
  SendTagged({"refunded", "noise", "paid"}, "k");
  SendTagged({"paid"}, "other");
  EXPECT_THAT(DrainWith("paid"), SizeIs(1));
  EXPECT_THAT(DrainWith("refunded"), SizeIs(1));
  EXPECT_THAT(DrainWith("paid"), SizeIs(1));
  EXPECT_EQ(Progress().lag(), 0);
}

TEST_F(RecentFiltersTest, ALookByHandSkipsNothingAndLeavesNoFilter) {
  SendTagged({"paid", "test", "refunded"});
  EXPECT_THAT(DrainWith("test", "ad_hoc: true"), ElementsAre("test"));
  EXPECT_THAT(Progress().filters(), IsEmpty());
  EXPECT_THAT(DrainWith("paid || refunded"), ElementsAre("paid", "refunded"));
}

TEST_F(RecentFiltersTest, AFilterIsForgottenAfterADayOfPullsWithoutIt) {
  DrainWith("refunded");
  SendTagged({"refunded", "paid"}, "k");
  KeepPulling("paid", 12h);
  Restart();
  KeepPulling("paid", 11h);
  EXPECT_EQ(Progress().lag(), 2);
  KeepPulling("paid", 90min);
  EXPECT_EQ(Progress().lag(), 0);
  EXPECT_EQ(Progress().skipped(), 1);
}

TEST_F(RecentFiltersTest, AnOutageOfTheWholeGroupAgesNoFilter) {
  for (const char* tags : {"paid", "refunded"}) DrainWith(tags);
  SendTagged({"refunded"});
  Advance(60h);
  DrainWith("paid");
  EXPECT_THAT(DrainWith("refunded"), SizeIs(1));
}

TEST_F(RecentFiltersTest, FiltersInUseCostNoWrites) {
  const auto pull_with_each = [&] {
    for (const char* tags : {"a", "b", "c"}) {
      Advance(7s);
      DrainWith(tags);
    }
  };
  pull_with_each();
  const std::uint64_t changes = disk.changes();
  for (int i = 0; i < 20; ++i) pull_with_each();
  EXPECT_EQ(disk.changes(), changes);
}

TEST_F(RecentFiltersTest, AnOperatorCanForgetAFilterThatNobodyPullsWith) {
  SendTagged({"tried"});
  Call("nack { receipts: '$0' delay_ms: 0 }", PullWith("*").deliveries(0).receipt());
  SendTagged({"noise"});
  Post(admin, "pull { group: 'g' topic: 't' wait_ms: 9000 filter { tags: 'paid' } }");
  EXPECT_THAT(Forget("paid"), IsRefused(v1::Error::IN_USE, "stop it"));
  EXPECT_THAT(Forget("payed"), IsRefused(v1::Error::INVALID_FILTER, "group show"));
  EXPECT_EQ(Progress().lag(), 2);
  EXPECT_THAT(Forget("*"), IsAccepted());
  EXPECT_EQ(Progress().lag(), 0);
  EXPECT_THAT(Drain("g", "%DLQ%g"), ElementsAre("tried"));
}

TEST_F(RecentFiltersTest, ASeekKeepsTheFilters) {
  DrainWith("refunded");
  SendTagged({"refunded"});
  Call("seek_group { group: 'g' topic: 't' }");
  DrainWith("paid");
  EXPECT_THAT(DrainWith("refunded"), SizeIs(1));
}

TEST_F(RecentFiltersTest, AFilterBeyondTheLimitCountsAsWantingEverything) {
  for (int i = 0; i < 20; ++i) DrainWith("tag" + std::to_string(i));
  EXPECT_THAT(Progress().filters(), SizeIs(17));
  SendTagged({"tag19"});
  DrainWith("tag0");
  EXPECT_THAT(DrainWith("tag19"), SizeIs(1));
}

TEST_F(RecentFiltersTest, AGroupCanKeepWhatNoFilterWants) {
  Call("configure_group { group: 'g' settings { keep_unmatched: true } }");
  SendTagged({"later", "paid", "never"});
  KeepPulling("paid", 25h);
  OutliveTheLog();
  EXPECT_THAT(DrainWith("later"), SizeIs(1));
  EXPECT_EQ(Progress().lag(), 1);
  Call("configure_group { group: 'g' settings { keep_unmatched: false } }");
  DrainWith("later");
  EXPECT_EQ(Progress().lag(), 0);
}

}  // namespace
}  // namespace escrow::testing
