// Changing topics and groups, the audit trail, and watching the broker.
#include <csignal>

#include "absl/strings/str_split.h"
#include "escrow/producer.h"
#include "tests/tools/escrowctl/ctl_fixture.h"
#include "tests/tools/escrowctl/terminal.h"

namespace escrow::testing {
namespace {

using CtlOperating = Escrowctl;

std::vector<Json> JsonLines(const std::string& text) {
  std::vector<Json> values;
  for (const auto line : absl::StrSplit(text, '\n', absl::SkipEmpty()))
    values.push_back(Json::parse(line));
  return values;
}

TEST_F(CtlOperating, APausedProducerGroupIsNotAskedUntilItIsResumed) {
  const auto producer = Producer::Connect({.brokers = {broker_.address()},
                                           .group = "shop",
                                           .on_check = [](const Check&) { return Commit(); }});
  EXPECT_THAT(Ctl({"producer", "pause", "shop"}).err, IsEmpty());
  const Json set = CtlJson({"producer", "set", "shop", "--check-after", "0", "--max-checks", "3"});
  EXPECT_EQ(set.at("overrides"),
            Json({{"check_after_ms", 0}, {"max_checks", 3}, {"paused", true}}));
  const std::string id = SendHalf();
  EXPECT_EQ(CtlJson({"txn", "show", id}).at("wait_reason"), "paused");
  EXPECT_THAT(CtlText({"producer", "list"}),
              ContainsRegex("shop +1 +1 +1 +paused +check-after=0s,max-checks=3"));
  EXPECT_THAT(CtlText({"status"}), HasSubstr("escrowctl producer resume shop"));

  CtlText({"producer", "resume", "shop"});
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"txn", "list"}).empty(); }));
  CtlText({"producer", "set", "shop", "--reset"});
  EXPECT_EQ(CtlJson({"producer", "show", "shop"}).at("settings").at("check_after_ms"), 3'600'000);
  EXPECT_THAT(Ctl({"producer", "show", "shpo"}), FailsWith(1, "shpo"));
  EXPECT_THAT(Ctl({"producer", "pause", "shpo"}).err, HasSubstr("Check its name"));
}

TEST_F(CtlOperating, AGroupIsPausedAndAMistypedOneIsPointedOut) {
  CtlText({"send", "orders", "a"});
  CtlText({"group", "create", "billing", "--topic", "orders"});
  EXPECT_THAT(Ctl({"group", "pause", "billing"}).err, IsEmpty());
  EXPECT_THAT(ReceiveAll(), IsEmpty());
  EXPECT_THAT(Each(CtlJson({"status"}).at("problems"), "code"), ElementsAre("delivery_paused"));
  CtlText({"group", "resume", "billing"});
  EXPECT_EQ(ReceiveAll().size(), 1);

  const ProcessResult mistyped = Ctl({"group", "set", "biling", "--max-attempts", "3"});
  EXPECT_EQ(mistyped.exit_code, 0);
  EXPECT_THAT(mistyped.err, HasSubstr("biling reads nothing yet"));
  EXPECT_EQ(CtlJson({"group", "delete", "biling"}, "y\n").at("topics"), 0);
}

TEST_F(CtlOperating, SeekReplaysOrSkipsOnceConfirmed) {
  for (const char* body : {"a", "b", "c"}) CtlText({"send", "orders", body});
  ReceiveAll();
  const auto seek = [](Args args) {
    args.insert(args.begin(), {"group", "seek", "billing", "--topic", "orders"});
    return args;
  };
  EXPECT_THAT(Ctl(seek({"--yes"})), FailsWith(2, "--to-start"));
  EXPECT_THAT(Ctl(seek({"--offset", "0"})), FailsWith(1, "[y/N]"));
  EXPECT_EQ(CtlJson(seek({"--since", "1h", "--dry-run"})).at("lag_after"), 3);
  EXPECT_THAT(ReceiveAll(), IsEmpty());
  CtlText(seek({"--offset", "1"}), "y\n");
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("b", "c"));
  EXPECT_EQ(CtlJson(seek({"--to-start", "--yes"})).at("lag_after"), 3);
  EXPECT_EQ(CtlJson(seek({"--to-end", "--yes"})).at("offset"), 3);
  EXPECT_THAT(ReceiveAll(), IsEmpty());
}

TEST_F(CtlOperating, DeletingAsksFirstAndKeepsWhatIsOwedUnlessTold) {
  CtlText({"send", "orders", "a"});
  for (const char* group : {"billing", "mail"})
    CtlText({"group", "create", group, "--topic", "orders"});
  for (const auto& [noun, name] : {std::pair("group", "mail"), std::pair("topic", "orders")}) {
    EXPECT_THAT(Ctl({noun, "delete", name, "--discard-owed"}), FailsWith(1, "[y/N]"));
    EXPECT_THAT(Ctl({noun, "delete", name, "--yes"}), FailsWith(1, "--discard-owed"));
    EXPECT_EQ(CtlJson({noun, "delete", name, "--discard-owed"}, "y\n").at("discarded"), 1);
    EXPECT_THAT(Ctl({noun, "show", name}), FailsWith(1, "not found"));
  }
}

TEST_F(CtlOperating, EveryChangeIsAuditedWithWhoAndWhy) {
  const std::string id = SendHalf();
  CtlText({"send", "orders", "a"});
  FailAll("orders", 1);
  const std::vector<Args> changes = {{"dlq", "redrive", "billing", "--yes"},
                                     {"txn", "check", id},
                                     {"txn", "rollback", id, "-y"},
                                     {"txn", "resend", id, "-y"},
                                     {"topic", "create", "t"},
                                     {"group", "create", "g", "--topic", "t"},
                                     {"group", "set", "g", "--let-expire"},
                                     {"group", "pause", "g"},
                                     {"group", "resume", "g"},
                                     {"group", "seek", "g", "--topic", "t", "--to-end", "-y"},
                                     {"group", "delete", "g", "-y"},
                                     {"topic", "delete", "t", "-y"},
                                     {"producer", "set", "p", "--max-checks", "1"},
                                     {"producer", "pause", "p"},
                                     {"producer", "resume", "p"}};
  std::vector<Json> actions;
  for (Args change : changes) {
    actions.insert(actions.begin(), change[0] + " " + change[1]);
    change.insert(change.end(), {"--reason", "why\x1b[2J"});
    CtlText(change);
  }
  const Json trail = CtlJson({"audit", "--by", "@", "--limit", std::to_string(changes.size())});
  EXPECT_EQ(Each(trail, "action"), actions);
  EXPECT_THAT(Each(trail, "reason"), ::testing::Each("why\x1b[2J"));
  EXPECT_THAT(CtlText({"audit", "--action", "topic delete"}),
              AllOf(HasSubstr("why\\x1b[2J"), Not(HasSubstr("create"))));
  EXPECT_THAT(CtlJson({"audit", "--since", "2200-01-01T00:00:00Z"}), IsEmpty());
}

TEST_F(CtlOperating, StatusSaysWhatIsStuckAndFailsOnlyAtTheLimitsGiven) {
  EXPECT_THAT(CtlText({"status", "--max-pending-age", "1ms", "--max-lag", "0"}),
              HasSubstr("Nothing needs attention"));
  CtlText({"send", "orders", "dies"});
  FailAll("orders", 1);
  CtlText({"send", "orders", "waits"});
  CtlText({"txn", "check", SendHalf("orders", "gone")});
  const auto producer = Producer::Connect(
      {.brokers = {broker_.address()}, .group = "shop", .on_check = [](const Check&) {
         return Unknown("down");
       }});
  CtlText({"producer", "set", "shop", "--check-after", "1ms", "--check-interval", "1ms",
           "--max-checks", "1"});
  SendHalf();
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"status"}).at("parked") == 1; }));

  std::vector<Json> codes = Each(CtlJson({"status"}).at("problems"), "code");
  std::erase(codes, "no_consumer");  // It comes with time.
  EXPECT_THAT(codes, ElementsAre("no_checker", "parked", "dead_letters"));
  EXPECT_THAT(CtlText({"status", "--max-parked", "1", "--max-pending-age", "1h"}),
              AllOf(HasSubstr("gone: 1 transaction with nobody to ask"),
                    HasSubstr("escrowctl txn check -g shop --state parked"),
                    ContainsRegex("billing +orders +1 +[0-9][0-9a-z. ]* +no consumer is pulling")));
  for (const std::string limit : {"--max-pending-age=1ms", "--max-undecided=1", "--max-parked=0",
                                  "--max-lag=0", "--max-dead-letters=0"}) {
    const ProcessResult status = Ctl({"status", "--json", limit});
    EXPECT_EQ(status.exit_code, 1) << limit;
    EXPECT_THAT(status.err, HasSubstr("over " + limit.substr(0, limit.find('='))));
    EXPECT_EQ(Json::parse(status.out).at("healthy"), false);
  }
}

TEST_F(CtlOperating, TailFollowsATopicAcrossARestart) {
  for (const char* body : {"old", "last"}) CtlText({"send", "orders", body});
  const Process tail(CtlCommand(broker_.address(),
                                {"topic", "tail", "orders", "-n", "1", "--limit", "2", "--json"}));
  ASSERT_TRUE(tail.WaitForOutput("last"));
  broker_.Kill();
  ASSERT_TRUE(WaitUntil([&] { return tail.err().starts_with("Waiting for the broker"); }));
  broker_.Start();
  const std::string id = SendHalf();
  CtlText({"txn", "commit", id, "--yes"});
  EXPECT_EQ(tail.Wait(), 0);
  EXPECT_THAT(Each(JsonLines(tail.out()), "body"), ElementsAre("last", "held"));
  EXPECT_THAT(CtlText({"topic", "tail", "RMQ_SYS_TRANS_OP_HALF_TOPIC", "--limit", "1"}),
              ContainsRegex(id + " +committed"));
  EXPECT_THAT(Ctl({"topic", "tail", "oders"}), FailsWith(1, "not found"));
}

TEST_F(CtlOperating, WithoutATerminalTopPrintsSamples) {
  SendHalf();
  EXPECT_THAT(CtlText({"top", "--interval", "100ms"}),
              AllOf(ContainsRegex("shop +producer +1"), Not(HasSubstr("\x1b"))));
  const Process top(
      CtlCommand(broker_.address(), {"top", "--interval", "100ms", "--count", "0", "--json"}));
  ASSERT_TRUE(top.WaitForOutput("\n"));
  CtlText({"send", "orders", "a"});
  ASSERT_TRUE(top.WaitForOutput("\"sent\":1,"));
  broker_.Stop();
  EXPECT_NE(top.Wait(), 0);
  EXPECT_THAT(JsonLines(top.out()), ::testing::Contains(::testing::Truly([](const Json& sample) {
                return sample.at("per_second").at("sent") > 0;
              })));
  EXPECT_THAT(Ctl({"top"}), FailsWith(3, "no broker answers"));
}

TEST_F(CtlOperating, TopOutlivesTheBrokerAndPutsTheTerminalBack) {
  for (const auto& [key, exit_code] : {std::pair("q", 0), std::pair("\x03", 128 + SIGINT)}) {
    const Terminal top(CtlCommand(broker_.address(), {"top", "--interval", "100ms"}));
    ASSERT_TRUE(top.WaitFor("COMMITTED"));
    EXPECT_FALSE(top.Echoes());
    broker_.Kill();
    ASSERT_TRUE(top.WaitFor("NO CONTACT"));
    broker_.Start();
    ASSERT_TRUE(top.WaitFor("escrowctl top; q quits"));
    top.Type(key);
    EXPECT_EQ(top.Wait(), exit_code);
    EXPECT_THAT(top.output(), ::testing::EndsWith("\x1b[?25h\x1b[?1049l"));
    EXPECT_TRUE(top.Echoes());
  }
}

}  // namespace
}  // namespace escrow::testing
