// Each directory format-N beside this file was written by a broker of that format, and never
// changes. Every later build must open it whole.
#include <cstdlib>

#include "absl/time/clock.h"
#include "tests/tools/data_fixture.h"

namespace escrow::testing {
namespace {

class Formats : public DataTest {
 protected:
  std::string Half(const std::string& body, const std::string& check_after) const {
    return CtlJson({"send", "orders", body, "--half", "-g", "shop", "--check-after", check_after})
        .at("id");
  }

  // What is sent before the turnover survives it only by being moved.
  void WriteSample() {
    Restart({"--retention-size", "64KiB", "--segment-size", "8KiB", "--max-checks", "1"});
    CtlText({"group", "set", "dashboard", "--let-expire"});
    CtlText({"group", "create", "dashboard", "--topic", "orders"});
    for (const char* body : {"trimmed", "leased", "moved"}) Send(body);
    ASSERT_TRUE(Ack(Lease()));
    ASSERT_NE(Lease(), "");
    CtlText({"send", "refunds", "dead"});
    FailAll("refunds", 1);
    CtlText({"group", "set", "billing", "--max-attempts", "5", "--back-off", "1s,1m"});
    CtlText({"send", "reminders", "delayed", "--delay", "365d"});
    CtlText({"send", "steps", "first", "--ordering-key", "k", "--half", "-g", "workflow"});
    CtlText({"send", "steps", "behind", "--ordering-key", "k"});
    Half("pending", "24h");
    Half("parked", "1ms");
    {
      const Producer unsure = Connect([](const Check&) { return Unknown("no database"); });
      ASSERT_TRUE(
          WaitUntil([&] { return !CtlJson({"txn", "list", "--state", "parked"}).empty(); }));
    }
    TurnOver();
    Restart({});
    Producer producer = Connect();
    ASSERT_TRUE(producer.Prepare({.topic = "orders", .body = "committed"})->Commit().ok());
    ASSERT_TRUE(producer.Prepare({.topic = "orders", .body = "rolled back"})->Rollback().ok());
    CtlText({"send", "refunds", "acknowledged", "--tag", "full", "--key", "17", "-p", "region=eu"});
    ASSERT_EQ(ReceiveAll("refunds").size(), 1);
    ASSERT_TRUE(producer.Send(Payment()).ok());
  }

  static Message Payment() {
    return {.topic = "payments", .event = Event{.source = "/shop", .id = "17", .type = "paid"}};
  }

  void KeepSample(const fs::path& sample) const {
    ASSERT_TRUE(fs::create_directories(sample / "log")) << sample << " exists";
    fs::copy(broker_.data_dir() / "FORMAT", sample);
    for (const fs::path& segment : Segments()) fs::copy(segment, sample / "log");
  }

  void ExpectWholeLog() const {
    const Json verified = LogJson({"verify"});
    EXPECT_THAT(verified.at("damage"), IsEmpty());
    EXPECT_GT(verified.at("start"), 0);
    EXPECT_THAT(
        Each(LogJson({"dump"}), "kind"),
        ::testing::IsSupersetOf({"checkpoint_head", "checkpoint_chunk", "moved", "trimmed"}));
  }

  void ExpectWholeState() const {
    std::map<std::string, Json> states;
    for (const Json& half : CtlJson({"topic", "read", "RMQ_SYS_TRANS_HALF_TOPIC"})) {
      if (half.at("topic") != "orders") continue;
      states[half.at("body")] = CtlJson({"txn", "show", half.at("id")}).at("state");
    }
    EXPECT_EQ(Json(states), Json({{"pending", "pending"},
                                  {"parked", "parked"},
                                  {"committed", "committed"},
                                  {"rolled back", "rolled_back"}}));
    EXPECT_THAT(Bodies(), ElementsAre("leased", "moved", "committed"));
    const Json refund = CtlJson({"topic", "read", "refunds"}).back();
    EXPECT_EQ(Json::array({refund["body"], refund["tag"], refund["keys"], refund["properties"]}),
              Json::parse(R"(["acknowledged", "full", ["17"], {"region": "eu"}])"));

    const Json groups = CtlJson({"group", "list"});
    EXPECT_THAT(Each(groups, "group"), ElementsAre("billing", "billing", "billing", "dashboard"));
    EXPECT_THAT(Each(groups, "lag"), ElementsAre(1, 3, 0, 3));
    EXPECT_THAT(Each(groups, "leased"), ElementsAre(0, 1, 0, 0));
    EXPECT_THAT(Each(groups, "expired"), ElementsAre(0, 0, 0, 1));
    EXPECT_EQ(
        groups.at(0).at("settings"),
        Json::parse(R"({"let_expire": false, "max_attempts": 5, "back_off_ms": [1000, 60000]})"));
    EXPECT_EQ(groups.at(3).at("settings").at("let_expire"), true);
  }

  // A year after a sample was written, its delayed message is due.
  void ExpectDelayKept() const {
    const Json halves = CtlJson({"topic", "read", "RMQ_SYS_TRANS_HALF_TOPIC"});
    const Json& delayed = halves.at(0);
    ASSERT_EQ(delayed.at("body"), "delayed");
    EXPECT_TRUE(WaitUntil([&] {
      const bool due = delayed.at("deliver_at_ms") <= absl::ToUnixMillis(absl::Now());
      return CtlJson({"topic", "show", "reminders"}).at(due ? "messages" : "held") == 1;
    }));
  }

  void ExpectOpensWhole(const fs::path& sample) {
    SCOPED_TRACE(sample);
    ReplaceDirectory(broker_.data_dir(), sample);
    ExpectWholeLog();
    Restart({"--retention", "36500d", "--dedup-window", "36500d"});
    ExpectWholeState();
    ExpectDelayKept();
    EXPECT_TRUE(Connect().Send(Payment())->placements.at(0).duplicate);
    EXPECT_THAT(Bodies("steps"), IsEmpty());
    for (const Json& undecided : CtlJson({"txn", "list"})) Commit(undecided.at("id"));
    Send("new");
    EXPECT_THAT(Each(ReceiveAll(), "body"),
                ElementsAre("moved", "committed", "pending", "parked", "new"));
    EXPECT_THAT(ReceiveAll("refunds"), IsEmpty());
    EXPECT_EQ(CtlJson({"dlq", "redrive", "billing"}).at("redriven"), 1);
    EXPECT_THAT(Each(ReceiveAll("refunds"), "body"), ElementsAre("dead"));
    const Json steps = CtlJson({"receive", "steps", "-g", "billing", "-n", "2", "--wait", "1m"});
    EXPECT_THAT(Each(steps, "body"), ElementsAre("first", "behind"));
    EXPECT_EQ(broker_.Stop(), 0);
  }
};

TEST_F(Formats, EveryFormatUpToTheCurrentOneOpensWhole) {
  broker_.Stop();
  const int current = std::stoi(ReadFile(broker_.data_dir() / "FORMAT"));
  ASSERT_GE(current, 1);
  for (int format = 1; format <= current; ++format) {
    ExpectOpensWhole(SourcePath("tests/compat/format-" + std::to_string(format)));
  }
}

// With ESCROW_NEW_SAMPLE=DIR, the sample is kept there.
TEST_F(Formats, ThisBuildWritesTheSameSample) {
  WriteSample();
  ASSERT_EQ(broker_.Stop(), 0);
  const char* kept = std::getenv("ESCROW_NEW_SAMPLE");
  const fs::path sample = kept != nullptr ? kept : scratch_.path() / "sample";
  ASSERT_NO_FATAL_FAILURE(KeepSample(sample));
  ExpectOpensWhole(sample);
}

}  // namespace
}  // namespace escrow::testing
