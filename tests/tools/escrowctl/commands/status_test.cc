// status, pause, resume and group set.
#include "tests/tools/escrowctl/data_fixture.h"

namespace escrow::testing {
namespace {

using Operating = DataTest;

TEST_F(Operating, AHealthyBrokerShowsItsStorage) {
  SendHalf();
  const Json status = CtlJson({"status"});
  EXPECT_EQ(status.at("healthy"), true);
  EXPECT_EQ(status.at("undecided"), 1);
  EXPECT_EQ(status.at("refusal"), nullptr);
  EXPECT_GT(status.at("storage").at("log_bytes"), 0);
  EXPECT_EQ(status.at("storage").at("retention_ms"), 72 * 3600 * 1000);
  EXPECT_THAT(CtlText({"status"}), ContainsRegex("New sends +taken\nCheck-backs +running"));
}

TEST_F(Operating, APauseShowsInTheStatusUntilBothPartsAreResumed) {
  Send("waiting");
  CtlText({"pause", "--reason", "moving\x1b[2J"});
  const ProcessResult paused = Ctl({"status"});
  EXPECT_EQ(paused.exit_code, 1);
  EXPECT_THAT(paused.out, AllOf(ContainsRegex("Delivery +paused"), HasSubstr("moving\\x1b[2J")));
  EXPECT_THAT(ReceiveAll(), IsEmpty());

  EXPECT_EQ(CtlJson({"resume", "--delivery"}).at("checks"), true);
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("waiting"));
  EXPECT_EQ(Ctl({"status"}).exit_code, 1);
  CtlText({"resume"});
  EXPECT_EQ(Ctl({"status"}).exit_code, 0);
}

TEST_F(Operating, StatusNamesTheGroupThatFillsTheLogAndLettingItExpireMakesRoom) {
  RestartSmall();
  CtlText({"group", "create", "asleep", "--topic", "orders"});
  Producer producer = Connect();
  ProcessResult full;
  ASSERT_TRUE(WaitUntil([&] {
    if (producer.Send({.topic = "orders", .body = std::string(8 << 10, '.')}).ok()) return false;
    full = Ctl({"status", "--json"});
    return full.out.find("storage_full") != std::string::npos;
  }));
  EXPECT_EQ(full.exit_code, 1);
  EXPECT_EQ(Json::parse(full.out).at("storage").at("held_by"),
            "consumer group asleep on topic orders");

  CtlText({"group", "set", "asleep", "--let-expire"});
  ASSERT_TRUE(WaitUntil([&] { return Ctl({"status"}).exit_code == 0; }));
  const Json group = CtlJson({"group", "show", "asleep"});
  EXPECT_EQ(group.at("settings").at("let_expire"), true);
  EXPECT_GT(group.at("topics").at(0).at("expired"), 0);
  EXPECT_EQ(CtlJson({"group", "set", "asleep", "--keep"}).at("settings").at("let_expire"), false);
}

}  // namespace
}  // namespace escrow::testing
