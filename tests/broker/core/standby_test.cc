// A follower's copy of the log, and the state that it keeps ready. A single broker is its leader.
#include "broker/cluster/replica.h"
#include "broker/cluster/scrub/open_log.h"
#include "tests/broker/core/test_broker.h"
#include "tests/sim/state_dump.h"

namespace escrow::testing {
namespace {

// For a runtime that is only looked at.
class IdleHost final : public runtime::Executor, public runtime::EffectSink {
  void Submit(runtime::Job /*job*/) override { ADD_FAILURE() << "a job"; }
  void Deliver(core::Effect&& /*effect*/) override { ADD_FAILURE() << "an effect"; }
};

class StandbyTest : public BrokerTest {
 protected:
  StandbyTest() {
    options.log.segment_size = 16 * kKiB;
    options.checkpoint_every = 8 * kKiB;
  }
  void SetUp() override {
    BrokerTest::SetUp();
    shop = Register("shop", 0);
    StartFollower();
    Reseed();
  }

  void StartFollower() {
    replica.emplace(runtime::OpenLog(own_disk, own_store, options.log, now.wall_ms).value().log,
                    own_store);
  }
  void Reseed() {
    const storage::CommitLog& log = *broker->log();
    ASSERT_EQ(replica->Reseed(log.id(), log.start(), now.wall_ms), absl::OkStatus());
  }
  void Copy() {
    while (replica->end() < broker->log()->tail().end) {
      const storage::CopiedBatches copy = broker->log()->Copy(replica->end(), kMiB).value();
      ASSERT_EQ(replica->log()->AppendCopies({&copy, 1}), absl::OkStatus());
    }
  }
  // Gives how many jobs it took.
  int Follow() {
    Copy();
    for (int jobs = 1;; ++jobs) {
      const auto has_more = replica->IndexAndTrim(replica->end(), false, now);
      EXPECT_EQ(has_more.status().code(), own_store.is_full && !has_more.ok()
                                              ? absl::StatusCode::kResourceExhausted
                                              : absl::StatusCode::kOk);
      if (!has_more.value_or(false)) return jobs;
    }
  }

  // Leaves halves, leases, back-offs and delayed messages behind, across segments and checkpoints.
  void Work(int rounds, bool follows = true) {
    for (int i = 0; i < rounds; ++i) {
      const std::string id = Prepare(shop, std::string(300, 'x'));
      if (i % 5 < 3) Commit(id);
      if (i % 5 == 3) Rollback(id);
      Call("send { messages { topic: 't' keys: 'k$0' deliver_at_ms: $1 } }", i,
           now.wall_ms + ((i % 2) * 3'600'000));
      const v1::Reply reply = Call(
          "pull { group: 'g' topic: 't' return_on_disconnect: $0 "
          "lease_ms: 600000 }",
          i % 3 == 0);
      for (const v1::Delivery& delivery : reply.pull().deliveries()) {
        if (i % 4 == 1) Call("nack { receipts: '$0' delay_ms: 90000 }", delivery.receipt());
        if (i % 4 > 1) Ack(delivery);
      }
      Advance(20ms);
      if (follows) Follow();
    }
  }

  // Has retention replace the leader's log a few times over.
  void Fill() {
    options.retention.size = 256 * kKiB;
    Restart();
    for (int i = 0; i < 200; ++i) {
      Send(std::string(4000, 'x'), "filler");
      Follow();
    }
  }

  absl::StatusOr<std::unique_ptr<runtime::Runtime>> Promote() {
    return runtime::Runtime::Lead({own_disk, own_store, idle, idle}, options,
                                  replica->TakeReplayer().value(), now);
  }
  // From the leader's disk, and without an index.
  std::string DumpReplay() {
    ModelStore none;
    const auto& log = broker->log();
    auto replayer =
        std::make_unique<runtime::Replayer>(log, none, runtime::MarkFor(*log, none).value());
    const auto replayed =
        runtime::Runtime::Lead({disk, none, idle, idle}, options, std::move(replayer), now).value();
    return sim::DumpState(*replayed->machine(), now);
  }
  void ExpectPromotionToEqualReplay() {
    const auto promoted = Promote();
    ASSERT_EQ(promoted.status(), absl::OkStatus());
    EXPECT_EQ(sim::DumpState(*(*promoted)->machine(), now), DumpReplay());
  }
  void DamageBatchAt(LogPosition position) {
    const storage::Segment segment = replica->log()->SegmentAt(position);
    own_disk.FlipBit(segment.path, segment.FileOffset(position));
  }
  LogPosition LastCheckpoint() {
    return storage::Index(own_store).StoredMark().value()->checkpoint;
  }

  Producer shop;
  IdleHost idle;
  SimulatedDisk own_disk;
  ModelStore own_store;
  std::optional<cluster::Replica> replica;
};

TEST_F(StandbyTest, APromotedFollowerHasWhatAReplayGivesAndReadsOnlyTheTail) {
  Work(60);
  ASSERT_GT(LastCheckpoint(), LogPosition{});
  ASSERT_TRUE(replica->is_ready());
  DamageBatchAt(LastCheckpoint());
  Work(1, /*follows=*/false);
  Copy();
  Advance(3s);
  const std::string replay = DumpReplay();
  EXPECT_THAT(replay, ::testing::ContainsRegex("lease [0-9]+ 600000\n"));
  EXPECT_THAT(replay, ::testing::ContainsRegex("lease [0-9]+ 10000\n"));
  ExpectPromotionToEqualReplay();
}

TEST_F(StandbyTest, TheIndexThatItHasNotStoredGoesToTheLeader) {
  Work(5, /*follows=*/false);
  Copy();
  ASSERT_EQ(replica->Replay(replica->end(), now).status(), absl::OkStatus());
  ASSERT_THAT(own_store.rows, IsEmpty());
  runtime::Replayer::Result result = replica->TakeReplayer().value()->Finish(now).value();
  ASSERT_EQ(own_store.Write(result.index->Freeze({.covered = replica->end()})->Encode()),
            absl::OkStatus());

  ModelStore rebuilt;
  ASSERT_EQ(runtime::Replayer(broker->log(), rebuilt, {}).IndexAll(), absl::OkStatus());
  rebuilt.rows.erase("m");
  own_store.rows.erase("m");
  EXPECT_EQ(own_store.rows, rebuilt.rows);
  const auto is_key = [](const auto& row) { return row.first.starts_with("kk"); };
  EXPECT_EQ(std::ranges::count_if(own_store.rows, is_key), 5);
}

TEST_F(StandbyTest, ARestartedFollowerRebuildsItsStateInPieces) {
  options.checkpoint_every = kGiB;
  Restart();
  shop.session = admin;
  for (int i = 0; i < 20'000; ++i)
    Post(admin, "prepare { id: '" + shop.NextId() + "' messages { topic: 't' } }");
  Settle();
  Work(2);
  StartFollower();
  EXPECT_FALSE(replica->is_ready());
  EXPECT_GT(Follow(), 2);
  EXPECT_TRUE(replica->is_ready());
  EXPECT_EQ(Promote().value()->state().transactions.by_serial().size(), 20'000);
}

TEST_F(StandbyTest, ACopyThatBeginsInTheMiddleOfTheLogGetsReadyAtItsCheckpoint) {
  Work(20);
  Fill();
  ASSERT_GT(broker->log()->start(), LogPosition{});
  Reseed();
  EXPECT_FALSE(replica->is_ready());
  Follow();
  EXPECT_TRUE(replica->is_ready());
  ExpectPromotionToEqualReplay();
}

TEST_F(StandbyTest, TheStateKeepsUpAndTheLogIsTrimmedWhileTheIndexHasNoRoom) {
  Work(20);
  const LogPosition indexed = replica->end();
  own_store.is_full = true;
  Fill();
  ASSERT_GT(replica->log()->start(), indexed);
  ExpectPromotionToEqualReplay();
}

TEST_F(StandbyTest, ARewindOfWhatIsNotCommittedKeepsTheState) {
  Work(5);
  cluster::peers::Mark committed;
  committed.set_end(ToInteger(replica->end()));
  ASSERT_EQ(replica->BeginEpoch(1, "lost", now.wall_ms), absl::OkStatus());
  ASSERT_EQ(replica->Rewind(committed, now.wall_ms), absl::OkStatus());
  EXPECT_TRUE(replica->is_ready());
  Work(5);
  ExpectPromotionToEqualReplay();
}

TEST_F(StandbyTest, AForcedRewindTakesBackWhatWasAppliedAndNotYetIndexed) {
  Work(5);
  cluster::peers::Mark kept;
  kept.set_end(ToInteger(replica->end()));
  const std::string before = DumpReplay();
  Prepare(shop, "taken back");
  Copy();
  ASSERT_EQ(replica->Replay(replica->end(), now).status(), absl::OkStatus());
  ASSERT_EQ(replica->Rewind(kept, now.wall_ms), absl::OkStatus());
  EXPECT_EQ(sim::DumpState(*Promote().value()->machine(), now), before);
}

TEST_F(StandbyTest, ACrashInAReseedWithTheOldIndexBackLeavesANodeThatCatchesUp) {
  Work(60);
  const cluster::Options node{.directory = "node", .name = "n"};
  ASSERT_EQ(own_disk.CreateDirectories(node.directory), absl::OkStatus());
  ASSERT_EQ(storage::ReplaceFile(own_disk, node.directory, "CLUSTER", "cluster_id: 1 node: 'n'"),
            absl::OkStatus());
  cluster::Identity identity = cluster::Identity::Load(own_disk, node).value();
  int shortened = 0;
  for (int changes = 0;; ++changes) {
    ASSERT_EQ(identity.SetIntact(true), absl::OkStatus());
    const auto old_index = own_store.rows;
    own_disk.FailAfter(changes);
    const bool is_done = replica->Reseed(broker->log()->id(), {}, now.wall_ms).ok();
    replica.reset();
    own_disk.CutPower(0.5);
    own_store.rows = old_index;
    const auto log = cluster::OpenNodeLog(own_disk, own_store, options.log, identity, now.wall_ms);
    ASSERT_EQ(log.status(), absl::OkStatus()) << "after " << changes << " changes";
    replica.emplace(*log, own_store);
    const bool is_whole = replica->end() == broker->log()->tail().end;
    EXPECT_EQ(identity.is_intact(), is_whole);
    shortened += !is_whole && !replica->is_empty() ? 1 : 0;
    if (replica->is_empty()) Reseed();
    Follow();
    ExpectPromotionToEqualReplay();
    if (is_done) break;
  }
  EXPECT_GT(shortened, 0);
}

TEST_F(StandbyTest, WaitsAreTimedAnewWhenTheWallClockIsCorrected) {
  Work(10, /*follows=*/false);
  now.wall_ms += 7'200'000;
  Follow();
  now.wall_ms -= 7'200'000;
  ExpectPromotionToEqualReplay();
}

TEST_F(StandbyTest, DamageThatOnlyTheStateNeedsDoesNotStopAFollower) {
  Work(60);
  while (replica->log()->SegmentAt(replica->end()).base <= LastCheckpoint()) {
    Send(std::string(4000, 'x'), "filler");
    Copy();
  }
  DamageBatchAt(LastCheckpoint());
  const LogPosition indexed = storage::Index(own_store).StoredMark().value()->covered;
  StartFollower();
  while (replica->Replay(indexed, now).value()) {
  }
  EXPECT_FALSE(replica->is_ready());
  Work(60);
  EXPECT_TRUE(replica->is_ready());
  ExpectPromotionToEqualReplay();
}

}  // namespace
}  // namespace escrow::testing
