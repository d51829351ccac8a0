// Whatever happens to LevelDB's files, a real broker comes back to the same state.
#include <thread>

#include "tests/tools/escrowctl/data_fixture.h"

namespace escrow::testing {
namespace {

class IndexDamage : public DataTest {
 protected:
  void Work() {
    Producer producer = Connect();
    for (int i = 0; i < 30; ++i) {
      const std::string body = "order " + std::to_string(owed_.size());
      Prepared half = producer.Prepare({.topic = "orders", .body = body}).value();
      decided_.push_back(half.id());
      ASSERT_TRUE(i % 3 == 2 ? half.Rollback().ok() : half.Commit().ok());
      if (i % 3 != 2) owed_.emplace_back(body);
    }
  }

  // Leaves entries both in tables and in the write-ahead log, with retention behind them.
  void FillAndStop() {
    RestartSmall();
    Send("acked");
    ASSERT_TRUE(Ack(Lease()));
    SendHalf();
    Work();
    TurnOver();
    decided_.clear();
    Restart({});
    Work();
    Restart({});
    Work();
    before_ = Snapshot();
    ASSERT_EQ(broker_.Stop(), 0);
  }

  void ExpectTheSameState() {
    broker_.Start();
    EXPECT_EQ(Snapshot(), before_);
    for (const std::string& id : {decided_.front(), decided_.back()}) {
      EXPECT_TRUE(WaitUntil([&] { return Ctl({"txn", "show", id}).exit_code == 0; })) << id;
    }
    EXPECT_EQ(Each(ReceiveAll(), "body"), owed_);
    EXPECT_EQ(broker_.Stop(), 0);
  }

  void HarmInEachWay(const std::string& pattern) {
    using Harm = void (*)(const fs::path&);
    const std::map<std::string, Harm> harms = {
        {"a flipped bit", [](const fs::path& file) { FlipBit(file, fs::file_size(file) / 3); }},
        {"half cut off",
         [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) / 2); }},
        {"emptied", [](const fs::path& file) { fs::resize_file(file, 0); }},
        {"deleted", [](const fs::path& file) { fs::remove(file); }}};
    FillAndStop();
    const fs::path whole = scratch_.path() / "whole";
    ReplaceDirectory(whole, broker_.data_dir());
    for (const auto& [name, harm] : harms) {
      SCOPED_TRACE(name);
      ReplaceDirectory(broker_.data_dir(), whole);
      const std::vector<fs::path> files = FilesIn(broker_.data_dir() / "index", pattern);
      ASSERT_THAT(files, Not(IsEmpty()));
      harm(files.back());
      ExpectTheSameState();
    }
  }

  std::vector<Json> owed_;
  std::vector<std::string> decided_;
  Json before_;
};

TEST_F(IndexDamage, ToATable) { HarmInEachWay("*.ldb"); }
TEST_F(IndexDamage, ToTheWriteAheadLog) { HarmInEachWay("*.log"); }
TEST_F(IndexDamage, ToTheManifest) { HarmInEachWay("MANIFEST-*"); }
TEST_F(IndexDamage, ToCurrent) { HarmInEachWay("CURRENT"); }

TEST_F(IndexDamage, TheWholeIndexDeletedAfterRetentionHasRun) {
  FillAndStop();
  fs::remove_all(broker_.data_dir() / "index");
  ExpectTheSameState();
}

TEST_F(IndexDamage, KilledAsTheIndexIsWritten) {
  const auto newest_write = [&] {
    std::error_code error;
    const std::vector<fs::path> logs = FilesIn(broker_.data_dir() / "index", "*.log");
    return logs.empty() ? 0 : fs::file_size(logs.back(), error);
  };
  CtlText({"group", "create", "billing", "--topic", "orders"});
  for (int round = 0; round < 4; ++round) {
    Work();
    const std::uintmax_t written = newest_write();
    owed_.emplace_back("round " + std::to_string(round));
    Send(owed_.back());
    // Without a pause, so that the kill lands between the write and the end of its sync. A write
    // that came too early to be seen costs the wait, and no more.
    const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    while (newest_write() == written && std::chrono::steady_clock::now() < give_up) {
      std::this_thread::yield();
    }
    broker_.Kill();
    broker_.Start();
    ASSERT_EQ(Bodies(), owed_);
  }
  before_ = Snapshot();
  broker_.Kill();
  ExpectTheSameState();
}

}  // namespace
}  // namespace escrow::testing
