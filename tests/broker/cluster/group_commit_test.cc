// A leader's batches and rounds, while its own sync and those of its replicas race.
#include "broker/runtime/group_commit.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "test-kit/src/simulated_disk.h"

namespace escrow::runtime {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class ReplicatedCommitTest : public ::testing::Test, public Executor {
 protected:
  static std::unique_ptr<storage::CommitLog> OpenOn(storage::FileSystem& disk, std::uint64_t seed) {
    return storage::CommitLog::Open(disk, {.directory = "log", .segment_size = 1000, .seed = seed},
                                    {}, 0)
        .value();
  }

  void Submit(Job job) override { write_ = std::move(job); }

  void Reply(std::uint64_t number) { commits.ReleaseWhenCommitted({.session = SessionId{number}}); }

  void BeginWrite(std::int64_t now_ms = 0) {
    commits.AddBody(std::string(300, 'b'));
    Reply(1);
    commits.Write(now_ms);
  }

  void FinishWrite() {
    Job job = std::move(write_);
    job.work();
    job.then();
  }

  void ConfirmAll() { commits.Confirm(commits.round(), commits.open_position()); }

  testing::SimulatedDisk disk{1};
  const std::unique_ptr<storage::CommitLog> log = OpenOn(disk, 1);
  std::vector<std::uint64_t> released;
  GroupCommit commits{*log, *this, /*replicated=*/true,
                      [this](Effect&& effect) { released.push_back(core::Raw(effect.session)); }};

 private:
  Job write_;
};

TEST_F(ReplicatedCommitTest, ReplicasThatAreFasterCommitNothingBeforeTheLeadersSync) {
  BeginWrite();
  ConfirmAll();
  EXPECT_THAT(released, IsEmpty());
  EXPECT_EQ(commits.committed(), LogPosition{});
  const std::uint64_t round = commits.round();
  FinishWrite();
  EXPECT_THAT(released, IsEmpty());
  commits.Confirm(round, commits.durable());
  EXPECT_THAT(released, ElementsAre(1));
}

TEST_F(ReplicatedCommitTest, ABatchThatTheLeaderFailsToWriteIsNeverCommitted) {
  BeginWrite();
  disk.FailAfter(0);
  FinishWrite();
  ASSERT_FALSE(commits.failure().ok());
  ConfirmAll();
  EXPECT_THAT(released, IsEmpty());
  EXPECT_EQ(commits.committed(), LogPosition{});
}

TEST_F(ReplicatedCommitTest, AReadDuringAWriteNeedsARoundThatBeginsAfterIt) {
  BeginWrite();
  const std::uint64_t round_before_read = commits.round();
  Reply(2);
  FinishWrite();
  commits.Write(0);
  commits.Confirm(round_before_read, commits.durable());
  EXPECT_THAT(released, ElementsAre(1));
  ConfirmAll();
  EXPECT_THAT(released, ElementsAre(1, 2));
}

TEST_F(ReplicatedCommitTest, CopiesTakenBeforeEachWriteMakeTheSameBatchesAndSegments) {
  testing::SimulatedDisk other_disk(2);
  const std::unique_ptr<storage::CommitLog> replica = OpenOn(other_disk, 2);
  int segments_begun = 0;
  for (int i = 1; i <= 12; ++i) {
    if (i == 5) commits.RollSegment();
    BeginWrite(/*now_ms=*/i);
    const storage::CopiedBatches copy = commits.CopyUnsynced();
    ASSERT_EQ(replica->AppendCopies({&copy, 1}), absl::OkStatus());
    // Too late for the batch that has left.
    if (i == 9) log->LimitSegmentSize(1);
    FinishWrite();

    const storage::Segment own = log->SegmentAt(copy.position);
    EXPECT_EQ(replica->SegmentAt(copy.position).base, own.base);
    EXPECT_EQ(replica->SegmentAt(copy.position).created_at_ms, own.created_at_ms);
    const LogPosition after_checksum = copy.position + 4;
    EXPECT_EQ(replica->ReadRaw(after_checksum, copy.end()).value(),
              log->ReadRaw(after_checksum, copy.end()).value());
    segments_begun += own.base == copy.position ? 1 : 0;
  }
  // By the first batch, and by those from 4, 5, 8, 10, 11 and 12.
  EXPECT_EQ(segments_begun, 7);
}

}  // namespace
}  // namespace escrow::runtime
