// Consumers that are temporary or exclusive, and that get killed.
#include <csignal>

#include "tests/tools/escrowctl/ctl_fixture.h"

namespace escrow::testing {
namespace {

TEST_F(Escrowctl, ATemporaryGroupIsGoneWhenReceiveEnds) {
  CtlText({"send", "orders", "one"});
  EXPECT_THAT(Each(CtlJson({"receive", "orders", "--temporary"}), "delivery_count"),
              ElementsAre(1));
  EXPECT_THAT(CtlJson({"group", "list"}), IsEmpty());
  EXPECT_THAT(Ctl({"receive", "orders"}), FailsWith(2, "--group"));
}

TEST_F(Escrowctl, ATemporaryTopicShowsItsOwnerAndEndsWithIt) {
  const Process owner(CtlCommand(broker_.address(), {"receive", "%TMP%replies", "--wait", "1h"}));
  ASSERT_TRUE(WaitUntil([&] { return !CtlJson({"topic", "list"}).empty(); }));
  EXPECT_THAT(CtlText({"topic", "show", "%TMP%replies"}),
              AllOf(ContainsRegex("Temporary +it ends with .*127.0.0.1"),
                    HasSubstr("temporary, exclusive")));
  CtlText({"send", "%TMP%replies", "pong"});
  EXPECT_EQ(owner.Wait(), 0);
  EXPECT_THAT(owner.out(), HasSubstr("pong"));
  EXPECT_THAT(Ctl({"send", "%TMP%replies", "late"}), FailsWith(1, "temporary topic"));
}

TEST_F(Escrowctl, AKilledConsumersMessagesReturnAtOnceAndItsClaimEndsByItself) {
  CtlText({"send", "orders", "held"});
  const Process holder(CtlCommand(
      broker_.address(),
      {"receive", "orders", "--group", "billing", "--exclusive", "--linger", "1ms", "--no-ack",
       "--return-on-disconnect", "--lease", "1h", "--count", "2", "--wait", "1h"}));
  ASSERT_TRUE(holder.WaitForOutput("held"));
  EXPECT_THAT(CtlText({"group", "show", "billing"}),
              AllOf(HasSubstr("exclusive"), ContainsRegex("orders +.*127.0.0.1")));
  EXPECT_THAT(Ctl({"receive", "orders", "--group", "billing"}), FailsWith(1, "exclusive"));
  EXPECT_THAT(Ctl({"receive", "orders", "-g", "billing", "--exclusive"}),
              FailsWith(1, "exclusive"));

  holder.Signal(SIGKILL);
  EXPECT_TRUE(WaitUntil([&] { return CtlJson({"group", "list"}).at(0).at("leased") == 0; }));
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"group", "list"}).at(0).at("attached") == 0; }));
  EXPECT_THAT(Each(ReceiveAll(), "delivery_count"), ElementsAre(2));
}

}  // namespace
}  // namespace escrow::testing
