#include "tests/broker/core/test_broker.h"

namespace escrow::testing {
namespace {

using ControlsTest = BrokerTest;

TEST_F(ControlsTest, APauseHoldsChecksAndDeliveryAcrossARestartWhileDecisionsGoOn) {
  Producer producer = Register("shop");
  const std::string waiting = Prepare(producer, "waiting");
  const std::string decided = Prepare(producer, "decided");
  EXPECT_THAT(Call("set_pause { checks: true delivery: true reason: 'drill' }"), IsAccepted());
  Restart();
  producer = Register("shop");
  EXPECT_THAT(Commit(decided), IsAccepted());
  Advance(1min);
  EXPECT_THAT(TakeChecks(producer), IsEmpty());
  EXPECT_THAT(Pull(), IsEmpty());
  EXPECT_EQ(Info(waiting).wait_reason(), v1::WAIT_REASON_PAUSED);
  EXPECT_EQ(Call("get_status {}").get_status().pause().reason(), "drill");

  Call("set_pause { checks: false }");
  EXPECT_THAT(TakeChecks(producer), SizeIs(1));
  EXPECT_THAT(Pull(), IsEmpty());
  Call("set_pause { delivery: false }");
  EXPECT_THAT(Drain(), ElementsAre("decided"));
}

TEST_F(ControlsTest, GroupSettingsMayPrecedeTheGroupAndSurviveARestart) {
  EXPECT_FALSE(Call("configure_group { group: 'g' }").configure_group().settings().let_expire());
  Call("configure_group { group: 'g' settings { let_expire: true } }");
  Restart();
  Pull();
  EXPECT_TRUE(Call("list_groups {}").list_groups().groups(0).settings().let_expire());
  EXPECT_THAT(Call("configure_group { group: 'a b' }"),
              IsRefused(v1::Error::INVALID_ARGUMENT, "illegal"));
}

}  // namespace
}  // namespace escrow::testing
