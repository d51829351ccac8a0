#include <atomic>
#include <csignal>
#include <thread>

#include "tests/tools/escrowctl/data_fixture.h"

namespace escrow::testing {
namespace {

class Backup : public DataTest {
 protected:
  void Restore(const fs::path& backup) {
    if (broker_.running()) {
      ASSERT_EQ(broker_.Stop(), 0);
    }
    ReplaceDirectory(broker_.data_dir(), backup);
    EXPECT_THAT(LogJson({"verify"}).at("damage"), IsEmpty());
    Restart({});
  }

  const fs::path copy_ = scratch_.path() / "copy";
};

TEST_F(Backup, ARestoredBrokerStartsPausedWithTheStateOfThatMoment) {
  for (const char* body : {"acked", "leased", "unread"}) Send(body);
  ASSERT_TRUE(Ack(Lease()));
  const std::string receipt = Lease();
  const std::string half = SendHalf();
  const Json before = Snapshot();
  CtlText({"backup", copy_});
  Send("too late");

  Restore(copy_);
  EXPECT_EQ(Snapshot(), before);
  EXPECT_THAT(Ctl({"status"}).out, HasSubstr("restored from a backup"));
  EXPECT_THAT(ReceiveAll(), IsEmpty());
  const Producer checker = Connect([](const Check&) { return escrow::Commit(); });
  CtlText({"txn", "check", half});
  EXPECT_EQ(CtlJson({"txn", "show", half}).at("wait_reason"), "paused");

  CtlText({"resume"});
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"txn", "list"}).empty(); }));
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("unread", "held"));
  EXPECT_FALSE(Ack(receipt));
  EXPECT_EQ(CtlJson({"group", "show", "billing"}).at("lag"), 1);
}

TEST_F(Backup, KeepsOwnersAndWhatHasExpired) {
  const Process owner(
      CtlCommand(broker_.address(), {"receive", "%TMP%replies", "--linger", "1h", "--wait", "1h"}));
  ASSERT_TRUE(WaitUntil([&] { return !CtlJson({"topic", "list"}).empty(); }));
  CtlText({"group", "create", "billing", "--topic", "orders"});
  Send("first");
  CtlText({"send", "orders", "stale", "--ttl", "1ms"});
  CtlText({"send", "orders", "fresh", "--ttl", "24h"});
  ASSERT_TRUE(WaitUntil([&] { return CtlJson({"group", "show", "billing"}).at("lag") == 2; }));
  CtlText({"backup", copy_});
  owner.Signal(SIGKILL);

  Restore(copy_);
  CtlText({"resume"});
  EXPECT_THAT(Ctl({"receive", "%TMP%replies"}), FailsWith(1, "has lost its connection"));
  EXPECT_EQ(CtlJson({"group", "show", "billing"}).at("lag"), 2);
  EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("first", "fresh"));
}

TEST_F(Backup, IsWholeUnderLoadAndRetention) {
  RestartSmall();
  CtlText({"group", "create", "billing", "--topic", "orders"});
  const std::string half = SendHalf();
  TurnOver();
  std::atomic<std::size_t> confirmed = 0;
  std::jthread load([&](const std::stop_token& stop) {
    Producer producer = Connect();
    for (int round = 0; !stop.stop_requested(); ++round) {
      producer.Send({.topic = "noise", .body = std::string(4 << 10, '.')}).IgnoreError();
      if (round % 8 != 0 || confirmed >= 200) continue;
      confirmed +=
          producer.Send({.topic = "orders", .body = std::to_string(confirmed)}).ok() ? 1 : 0;
    }
  });
  std::map<fs::path, std::size_t> backups;
  for (const char* name : {"first", "second", "third"}) {
    const fs::path oldest = Segments().front();
    ASSERT_TRUE(WaitUntil([&] { return !fs::exists(oldest); }));
    backups[scratch_.path() / name] = confirmed;
    EXPECT_GT(CtlJson({"backup", scratch_.path() / name}).at("start"), 0);
  }
  load = {};

  for (const auto& [backup, at_least] : backups) {
    Restore(backup);
    CtlText({"resume"});
    const std::vector<Json> bodies = Each(ReceiveAll(), "body");
    EXPECT_GE(bodies.size(), at_least);
    for (std::size_t i = 0; i < bodies.size(); ++i) ASSERT_EQ(bodies[i], std::to_string(i));
    Commit(half);
    EXPECT_THAT(Each(ReceiveAll(), "body"), ElementsAre("held"));
  }
}

TEST_F(Backup, OfAnEmptyOrALargeLogRestores) {
  CtlText({"backup", scratch_.path() / "empty"});
  PassCheckpoint();
  Send("last");
  CtlText({"backup", copy_});
  Restore(copy_);
  EXPECT_THAT(Bodies(), ElementsAre("last"));
  Restore(scratch_.path() / "empty");
  EXPECT_THAT(CtlJson({"topic", "list"}), IsEmpty());
}

TEST_F(Backup, RefusesADirectoryThatHoldsAnythingAndMakesNoneWithoutABroker) {
  WriteFile(scratch_.path() / "notes", "mine");
  const auto before = Fingerprint(scratch_.path());
  EXPECT_THAT(Ctl({"backup", scratch_.path()}), FailsWith(1, "is not empty"));
  EXPECT_THAT(Ctl({"backup", scratch_.path() / "notes"}), FailsWith(1, "notes"));
  broker_.Stop();
  EXPECT_THAT(Ctl({"backup", copy_}), FailsWith(3, "no broker answers"));
  EXPECT_EQ(Fingerprint(scratch_.path()), before);
}

TEST_F(Backup, ThatFailsCannotBeTakenForAWholeOne) {
  const std::string id = Send("first");
  broker_.Stop();
  const std::uint64_t record = PositionOf("sent", id);
  broker_.Start();
  Spoil(record);

  EXPECT_THAT(Ctl({"backup", copy_}), FailsWith(1, "is unfinished"));
  EXPECT_THAT(RunBrokerOn(copy_), FailsWith(1, "a backup that did not finish"));
  EXPECT_THAT(Ctl({"log", "verify", "--data-dir", copy_}), FailsWith(1, "did not finish"));
  EXPECT_THAT(Ctl({"log", "repair", "--yes", "--data-dir", copy_}), FailsWith(1, "did not finish"));
}

}  // namespace
}  // namespace escrow::testing
