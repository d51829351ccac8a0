// The calls of CommitLog that keep one copy of a log the same as another.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "storage/log/commit_log.h"
#include "storage/offline/log_walk.h"
#include "test-kit/src/simulated_disk.h"

namespace escrow::storage {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr std::size_t kBodyBytes = 900;
constexpr std::size_t kAnySize = 1 << 20;
constexpr LogPosition kAnyEnd{UINT64_MAX};

// A log on a disk of its own. Four batches fill a segment.
class Machine {
 public:
  explicit Machine(std::uint64_t seed)
      : disk(seed),
        options_{.directory = "log", .segment_size = 4 * kBodyBytes, .seed = seed << 8} {
    EXPECT_EQ(Open(), absl::OkStatus());
  }

  absl::Status Open() {
    ++options_.seed;
    ESCROW_ASSIGN_OR_RETURN(log, CommitLog::Open(disk, options_, {}, 0));
    return absl::OkStatus();
  }

  void Write(std::uint64_t epoch, int batches, std::size_t body_bytes = kBodyBytes) const {
    for (; batches > 0; --batches) {
      const LogTail tail = log->tail();
      Batch batch;
      batch.Reset(tail.end, epoch, tail.next_index);
      batch.Add(ItemKind::kBody, std::string(body_bytes, 'b'));
      batch.Add(ItemKind::kRecord,
                absl::StrCat(epoch, ".", absl::Dec(tail.next_index, absl::kZeroPad2)));
      ASSERT_EQ(log->Append(batch, /*now_ms=*/1000 + static_cast<int>(tail.next_index)),
                absl::OkStatus());
    }
  }

  // Each frame has the rest of a segment.
  absl::Status CopyFrom(const Machine& other) const {
    while (end() < other.end()) {
      ESCROW_ASSIGN_OR_RETURN(const CopiedBatches copy, other.log->Copy(end(), kAnySize));
      ESCROW_RETURN_IF_ERROR(log->AppendCopies({&copy, 1}));
    }
    return absl::OkStatus();
  }

  // Each as "EPOCH.INDEX".
  std::vector<std::string> Batches() const {
    std::vector<std::string> batches;
    const auto note = [&](const BatchHeader& /*header*/, std::span<const Item> items) {
      EXPECT_TRUE(items.front().intact);
      batches.emplace_back(items.back().content);
      return absl::OkStatus();
    };
    EXPECT_EQ(log->Scan(log->start(), note), absl::OkStatus());
    return batches;
  }

  BatchHeader Header(std::uint64_t index) const {
    BatchHeader found;
    const auto find = [&](const BatchHeader& header, std::span<const Item> /*items*/) {
      if (header.index == index) found = header;
      return absl::OkStatus();
    };
    EXPECT_EQ(log->Scan(log->start(), find), absl::OkStatus());
    return found;
  }

  void FlipBit(LogPosition position) {
    const Segment segment = log->SegmentAt(position);
    disk.FlipBit(segment.path, segment.FileOffset(position));
  }

  WalkResult Walk() {
    WalkResult walk;
    const auto pass = [](const Boundary& /*batch*/, const Item& /*item*/) {
      return absl::OkStatus();
    };
    EXPECT_EQ(WalkLog(disk, {.directory = "log"}, walk, pass), absl::OkStatus());
    return walk;
  }

  LogPosition end() const { return log->tail().end; }

  testing::SimulatedDisk disk;
  std::unique_ptr<CommitLog> log;

 private:
  LogOptions options_;
};

class CopiesTest : public ::testing::Test {
 protected:
  void SetUp() override {
    leader.Write(/*epoch=*/1, 6);
    leader.Write(/*epoch=*/3, 4);
  }

  // Has `change` fail at each of its steps in turn, on a new copy of `original`, which then loses
  // its power in several ways and is opened again. It must be left with a beginning of `longest`.
  static void CutPowerAtEveryStep(Machine* original, const std::vector<std::string>& longest,
                                  const std::function<absl::Status(Machine&)>& change,
                                  const std::function<void(Machine&, bool was_done)>& check) {
    bool was_done = false;
    for (std::uint64_t step = 0; !was_done; ++step) {
      for (std::uint64_t seed = 10; seed < 22; ++seed) {
        SCOPED_TRACE(absl::StrCat("step ", step, ", seed ", seed));
        Machine machine(seed);
        if (original != nullptr) {
          ASSERT_EQ(machine.CopyFrom(*original), absl::OkStatus());
        }
        machine.disk.FailAfter(step);
        was_done = change(machine).ok();
        machine.disk.CutPower(static_cast<double>(seed % 4) / 3);
        ASSERT_EQ(machine.Open(), absl::OkStatus());
        const std::vector<std::string> left = machine.Batches();
        ASSERT_EQ(std::ranges::mismatch(left, longest).in1, left.end());
        check(machine, was_done);
      }
    }
  }

  Machine leader{1};
  Machine follower{2};
};

TEST_F(CopiesTest, ACopyHasTheSameBatchesAndSegmentsUnderSaltsOfItsOwn) {
  ASSERT_EQ(follower.CopyFrom(leader), absl::OkStatus());
  follower.disk.CutPower(0);
  ASSERT_EQ(follower.Open(), absl::OkStatus());
  EXPECT_EQ(follower.Batches(), leader.Batches());
  EXPECT_EQ(follower.log->tail().epoch, 3);
  EXPECT_EQ(follower.log->tail().next_index, 11);
  const Segment theirs = leader.log->SegmentAt(leader.end());
  const Segment ours = follower.log->SegmentAt(leader.end());
  EXPECT_EQ(ours.base, leader.Header(9).position);
  EXPECT_EQ(ours.created_at_ms, theirs.created_at_ms);
  EXPECT_NE(ours.salt, theirs.salt);
}

TEST_F(CopiesTest, CopyGivesWholeBatchesOfOneSegmentAndAtLeastOne) {
  const BatchHeader second = leader.Header(2);
  const std::size_t size = second.end() - second.position;
  EXPECT_EQ(leader.log->Copy(second.position, 1)->end(), second.end());
  EXPECT_EQ(leader.log->Copy(second.position, (2 * size) - 1)->end(), second.end());
  EXPECT_EQ(leader.log->Copy(second.position, 2 * size)->end(), leader.Header(3).end());
  EXPECT_EQ(leader.log->Copy(second.position, kAnySize)->end(), leader.Header(4).end());
  EXPECT_EQ(leader.log->Copy(second.position, kAnySize)->segment_created_at_ms, std::nullopt);
  EXPECT_EQ(leader.log->Copy(leader.Header(5).position, kAnySize)->segment_created_at_ms, 1005);
}

TEST_F(CopiesTest, CopyFailsWhereNoBatchBeginsOrRetentionHasBeen) {
  EXPECT_TRUE(absl::IsDataLoss(leader.log->Copy(LogPosition{1}, kAnySize).status()));
  ASSERT_EQ(leader.log->DropBefore(leader.Header(5).position), absl::OkStatus());
  EXPECT_TRUE(absl::IsNotFound(leader.log->Copy(LogPosition{}, kAnySize).status()));
}

TEST_F(CopiesTest, SeveralCopiesTakeOneWriteAndOneSync) {
  const std::vector copies{*leader.log->Copy({}, 1),
                           *leader.log->Copy(leader.Header(2).position, kAnySize)};
  const std::uint64_t changes = follower.disk.changes();
  ASSERT_EQ(follower.log->AppendCopies(copies), absl::OkStatus());
  EXPECT_EQ(follower.disk.changes() - changes, 2);
  EXPECT_THAT(follower.Batches(), ElementsAre("1.01", "1.02", "1.03", "1.04"));
}

TEST_F(CopiesTest, WhatIsNotWholeBatchesForThisPlaceIsRefusedAndNothingIsWritten) {
  const CopiedBatches good = *leader.log->Copy({}, kAnySize);
  std::vector<CopiedBatches> bad(5, good);
  bad[0] = *leader.log->Copy(leader.Header(5).position, kAnySize);
  bad[1].bytes.pop_back();
  bad[2].bytes.back() ^= 1;
  bad[3].bytes += "more";
  ++bad[4].salt;
  const std::uint64_t changes = follower.disk.changes();
  for (const CopiedBatches& copy : bad)
    EXPECT_TRUE(absl::IsAborted(follower.log->AppendCopies({&copy, 1})));
  EXPECT_TRUE(absl::IsAborted(follower.log->AppendCopies(std::vector{good, good})));
  EXPECT_EQ(follower.disk.changes(), changes);
  EXPECT_EQ(follower.log->AppendCopies({&good, 1}), absl::OkStatus());
}

// Otherwise it would pass for a torn tail, and take acknowledged batches with it.
TEST_F(CopiesTest, ADamagedBodyIsCopiedAndStillCostsOnlyItself) {
  leader.FlipBit(leader.Header(9).position + 100);
  ASSERT_EQ(follower.CopyFrom(leader), absl::OkStatus());
  follower.disk.CutPower(0);
  ASSERT_EQ(follower.Open(), absl::OkStatus());
  EXPECT_EQ(follower.end(), leader.end());
  const WalkResult walk = follower.Walk();
  ASSERT_THAT(walk.damage, SizeIs(1));
  EXPECT_EQ(walk.damage[0].kind, Damage::Kind::kBody);
}

TEST_F(CopiesTest, CopyingGoesOnAfterAPowerCutAtAnyStep) {
  const auto copy = [&](Machine& machine) { return machine.CopyFrom(leader); };
  CutPowerAtEveryStep(nullptr, leader.Batches(), copy, [&](Machine& machine, bool was_done) {
    EXPECT_TRUE(!was_done || machine.end() == leader.end());
    // By this a node tells others what it has.
    if (const auto last = *machine.log->FindLastBatch(UINT64_MAX, kAnyEnd)) {
      EXPECT_EQ(machine.log->tail().epoch, last->epoch);
    }
    ASSERT_EQ(copy(machine), absl::OkStatus());
    EXPECT_EQ(machine.Batches(), leader.Batches());
  });
}

TEST_F(CopiesTest, FindLastBatchGoesByEpochAndByEnd) {
  const auto find = [&](std::uint64_t epoch, LogPosition end) {
    return leader.log->FindLastBatch(epoch, end)->value_or(BatchHeader{}).index;
  };
  EXPECT_EQ(find(9, kAnyEnd), 10);
  EXPECT_EQ(find(2, kAnyEnd), 6);
  EXPECT_EQ(find(0, kAnyEnd), 0);
  for (std::uint64_t index = 1; index <= 10; ++index) {
    const LogPosition end = leader.Header(index).end();
    EXPECT_EQ(find(3, end), index);
    EXPECT_EQ(find(3, LogPosition{ToInteger(end) - 1}), index - 1);
  }
  ASSERT_EQ(leader.log->DropBefore(leader.Header(9).position), absl::OkStatus());
  EXPECT_EQ(find(2, kAnyEnd), 0);
}

TEST_F(CopiesTest, APowerCutAtAnyStepOfTruncatingKeepsWhatWasToBeKept) {
  // Inside a frame, at the end of a segment, and at the end of the log.
  for (const std::size_t kept : {2, 4, 5, 10}) {
    const auto truncate = [&](Machine& machine) {
      return machine.log->TruncateAfter(machine.Header(kept));
    };
    CutPowerAtEveryStep(&leader, leader.Batches(), truncate, [&](Machine& machine, bool was_done) {
      ASSERT_GE(machine.Batches().size(), kept);
      if (!was_done) {
        ASSERT_EQ(truncate(machine), absl::OkStatus());
      }
      // It ends where a batch that was cut off began.
      machine.Write(/*epoch=*/4, 1);
      machine.disk.CutPower(0);
      ASSERT_EQ(machine.Open(), absl::OkStatus());
      EXPECT_THAT(machine.Batches(), SizeIs(kept + 1));
      EXPECT_EQ(machine.log->tail().epoch, 4);
    });
  }
}

TEST_F(CopiesTest, APowerCutAtAnyStepOfStartingOverLeavesNoMixOfTwoLogs) {
  Machine stale(3);
  stale.Write(/*epoch=*/2, 10, kBodyBytes + 1);
  const LogPosition start = leader.Header(5).position;
  ASSERT_EQ(leader.log->DropBefore(start), absl::OkStatus());
  const auto start_over = [&](Machine& machine) {
    return machine.log->StartOver(leader.log->id(), start, 0);
  };
  CutPowerAtEveryStep(&stale, stale.Batches(), start_over, [&](Machine& machine, bool was_done) {
    EXPECT_TRUE(!was_done || machine.log->id() == leader.log->id());
    if (machine.log->id() != leader.log->id()) {
      ASSERT_EQ(start_over(machine), absl::OkStatus());
    }
    EXPECT_EQ(machine.log->start(), start);
    ASSERT_EQ(machine.CopyFrom(leader), absl::OkStatus());
    EXPECT_EQ(machine.Batches(), leader.Batches());
  });
}

TEST_F(CopiesTest, TheOfflineWalkAcceptsFramesOfSeveralBatches) {
  ASSERT_EQ(follower.CopyFrom(leader), absl::OkStatus());
  ASSERT_EQ(follower.Header(10).frame_start, follower.Header(9).position);
  const WalkResult walk = follower.Walk();
  EXPECT_THAT(walk.damage, IsEmpty());
  EXPECT_EQ(walk.end.position, leader.end());
}

TEST_F(CopiesTest, ALaterBatchOfTheSameFrameDoesNotMakeATearCorruption) {
  ASSERT_EQ(follower.CopyFrom(leader), absl::OkStatus());
  follower.FlipBit(leader.Header(9).position);
  const WalkResult walk = follower.Walk();
  ASSERT_THAT(walk.damage, SizeIs(1));
  EXPECT_EQ(walk.damage[0].kind, Damage::Kind::kTornTail);
  ASSERT_EQ(follower.Open(), absl::OkStatus());
  EXPECT_EQ(follower.end(), leader.Header(8).end());
}

}  // namespace
}  // namespace escrow::storage
