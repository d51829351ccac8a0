// A log with peers: finding damage, mending it, opening in spite of it, and outliving a full disk.
#include "storage/mend/mend.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "storage/mend/inspect.h"
#include "storage/mend/salvage.h"
#include "test-kit/src/simulated_disk.h"
#include "tests/support/temp_dir.h"

namespace escrow::storage {
namespace {

constexpr std::size_t kStretch = 1 << 20;
constexpr std::size_t kLetterBytes = 200;

// Each batch has two bodies and a record, and three batches fill a segment.
struct Copy {
  explicit Copy(std::uint64_t seed) : disk(seed) {
    options.seed = seed << 8;
    EXPECT_EQ(Open(), absl::OkStatus());
  }

  absl::Status Open(AtDamage at_damage = AtDamage::kRefuse) {
    ++options.seed;
    options.at_damage = at_damage;
    if (at_damage != AtDamage::kRefuse)
      ESCROW_RETURN_IF_ERROR(SalvageSegments(disk, options, 0).status());
    ESCROW_ASSIGN_OR_RETURN(log, CommitLog::Open(disk, options, {}, 0));
    return absl::OkStatus();
  }

  void Write(int batches, char letter = 'a') {
    for (; batches > 0; --batches) {
      Batch batch;
      batch.Reset(end(), 1, log->tail().next_index);
      bodies.push_back(batch.Add(ItemKind::kBody, std::string(kLetterBytes, letter)));
      bodies.push_back(batch.Add(ItemKind::kBody, std::string(kLetterBytes, 'z')));
      batch.Add(ItemKind::kRecord, absl::StrCat("record ", batch.header().index));
      ASSERT_EQ(log->Append(batch, 0), absl::OkStatus());
    }
  }

  absl::Status CatchUpWith(const Copy& other) const {
    while (end() < other.end()) {
      ESCROW_ASSIGN_OR_RETURN(const CopiedBatches copy, other.log->Copy(end(), kStretch));
      ESCROW_RETURN_IF_ERROR(log->AppendCopies({&copy, 1}));
    }
    return absl::OkStatus();
  }

  // Gives how many batches stay damaged.
  absl::StatusOr<int> MendFrom(const Copy& other) const {
    int left = 0;
    for (LogPosition at = log->start(); at < end();) {
      ESCROW_ASSIGN_OR_RETURN(const auto found, Inspect(*log, at, kStretch, OpenMode::kRead));
      if (found.lacks_header) ESCROW_RETURN_IF_ERROR(MendHeader(*log, at));
      at = found.whole_until;
      if (found.damage.ok()) continue;
      ESCROW_ASSIGN_OR_RETURN(const Excerpt excerpt, ReadForPeer(*other.log, at, kStretch));
      ESCROW_ASSIGN_OR_RETURN(const Mending done, Mend(*log, excerpt.copy, end()));
      if (std::exchange(at, done.whole_until) != done.whole_until) continue;
      ++left;
      ESCROW_ASSIGN_OR_RETURN(at, SkipDamage(*log, at));
    }
    return left;
  }

  bool IsWhole() const {
    for (LogPosition at = log->start(); at < end();) {
      const Inspection found = Inspect(*log, at, kStretch, OpenMode::kRead).value();
      if (found.lacks_header || !found.damage.ok()) return false;
      at = found.whole_until;
    }
    return true;
  }

  std::string Content() const {
    std::string all;
    const auto add = [&](const BatchHeader& header, std::span<const Item> items) {
      for (const Item& item : items)
        absl::StrAppend(&all, header.index, item.kind == ItemKind::kBody, item.content);
      return absl::OkStatus();
    };
    EXPECT_EQ(log->Scan(log->start(), add), absl::OkStatus());
    return all;
  }

  absl::Status Read(Extent extent) const {
    absl::Status status;
    log->Pin({&extent, 1}).Read([&](std::size_t /*rank*/, const auto& content) {
      status = content.status();
    });
    return status;
  }

  void Flip(LogPosition position) {
    const Segment segment = log->SegmentAt(position);
    disk.FlipBit(segment.path, segment.FileOffset(position));
  }
  std::shared_ptr<File> FileOf(const Segment& segment) {
    return disk.Open(segment.path, OpenMode::kWrite).value();
  }
  LogPosition end() const { return log->tail().end; }

  testing::SimulatedDisk disk;
  LogOptions options{.directory = "log", .segment_size = 6 * kLetterBytes, .has_peers = true};
  std::unique_ptr<CommitLog> log;
  std::vector<Extent> bodies;
};

class MendTest : public ::testing::Test {
 protected:
  void SetUp() override {
    leader.Write(9);
    ASSERT_EQ(follower.CatchUpWith(leader), absl::OkStatus());
    middle = *follower.log->SegmentAfter({});
    last = *follower.log->SegmentAfter(middle.base);
  }

  void ExpectToMend(Copy& damaged) const {
    EXPECT_FALSE(damaged.IsWhole());
    EXPECT_EQ(damaged.MendFrom(leader).value(), 0);
    damaged.disk.CutPower(0);
    ASSERT_EQ(damaged.Open(), absl::OkStatus());
    EXPECT_TRUE(damaged.IsWhole());
    EXPECT_EQ(damaged.Content(), leader.Content());
  }

  Copy leader{1};
  Copy follower{2};
  Segment middle;
  Segment last;
};

TEST_F(MendTest, DamageToAnyByteOfASegmentIsFoundAndMended) {
  for (std::uint64_t offset = 0; offset < middle.FileOffset(last.base); ++offset) {
    SCOPED_TRACE(offset);
    follower.disk.FlipBit(middle.path, offset);
    ExpectToMend(follower);
    if (HasFailure()) return;
  }
}

TEST_F(MendTest, AnItemThatPassesForAnotherKindIsMended) {
  const std::uint64_t offset = middle.FileOffset(leader.bodies[6].position);
  std::string byte = follower.disk.Content(middle.path).substr(offset, 1);
  byte[0] ^= 1;
  ASSERT_EQ(follower.FileOf(middle)->Write(offset, byte), absl::OkStatus());
  ExpectToMend(follower);
}

TEST_F(MendTest, AFileThatIsCutShortOrDeletedIsMendedWhileTheLogIsOpen) {
  ASSERT_EQ(follower.FileOf(middle)->Truncate(100), absl::OkStatus());
  ExpectToMend(follower);
  ASSERT_EQ(follower.disk.Remove(middle.path), absl::OkStatus());
  ExpectToMend(follower);
}

TEST_F(MendTest, CopiesThatAreDamagedInOtherPartsOfOneBatchMendEachOther) {
  leader.Flip(middle.base + 5);
  leader.Flip(leader.bodies[6].position + 20);
  follower.Flip(leader.bodies[7].position);
  EXPECT_EQ(leader.MendFrom(follower).value(), 0);
  ExpectToMend(follower);
}

TEST_F(MendTest, WhatIsDamagedInBothStaysAndCostsNoOtherMessage) {
  leader.Flip(leader.bodies[6].position + 20);
  for (const int body : {6, 7, 8}) follower.Flip(leader.bodies[body].position + 30);
  EXPECT_EQ(follower.MendFrom(leader).value(), 1);
  EXPECT_TRUE(follower.log->IsStillDamaged(leader.bodies[6]));
  EXPECT_EQ(follower.Read(leader.bodies[7]), absl::OkStatus());
  EXPECT_EQ(follower.Read(leader.bodies[8]), absl::OkStatus());
}

TEST_F(MendTest, NothingIsTakenFromAnotherLogOrFromBeyondTheLimit) {
  Copy other(3);
  other.Write(9, 'o');
  follower.Flip(leader.bodies[6].position + 20);
  const std::string before = follower.disk.Content(middle.path);
  EXPECT_TRUE(absl::IsFailedPrecondition(follower.MendFrom(other).status()));
  const CopiedBatches copy = ReadForPeer(*leader.log, middle.base, kStretch).value().copy;
  EXPECT_EQ(Mend(*follower.log, copy, middle.base).value().whole_until, middle.base);
  EXPECT_EQ(follower.disk.Content(middle.path), before);
}

TEST_F(MendTest, APowerCutAtAnyStepOfAMendLeavesALogThatOpensAndCanBeMended) {
  bool was_done = false;
  for (std::uint64_t step = 0; !was_done; ++step) {
    for (std::uint64_t seed = 10; seed < 16; ++seed) {
      SCOPED_TRACE(absl::StrCat("step ", step, ", seed ", seed));
      Copy copy(seed);
      ASSERT_EQ(copy.CatchUpWith(leader), absl::OkStatus());
      copy.Flip(leader.bodies[1].position + 20);
      ASSERT_EQ(copy.disk.Remove(middle.path), absl::OkStatus());
      copy.disk.FailAfter(step);
      was_done = copy.MendFrom(leader).ok();
      copy.disk.CutPower(0.5);
      ASSERT_EQ(copy.Open(AtDamage::kPassOver), absl::OkStatus());
      EXPECT_EQ(copy.Read(leader.bodies[0]), absl::OkStatus());
      EXPECT_EQ(copy.MendFrom(leader).value(), 0);
      EXPECT_EQ(copy.Content(), leader.Content());
    }
  }
}

TEST_F(MendTest, ASegmentIsNotRecycledUnderItsMender) {
  const HeldSegment held = follower.log->Hold(middle.base, OpenMode::kWrite).value();
  ASSERT_EQ(follower.log->DropBefore(last.base), absl::OkStatus());
  leader.Write(9);
  ASSERT_EQ(follower.CatchUpWith(leader), absl::OkStatus());
  ASSERT_EQ(held.file->Write(0, std::string(500, 'x')), absl::OkStatus());
  EXPECT_TRUE(follower.IsWhole());
  EXPECT_TRUE(absl::IsNotFound(MendHeader(*follower.log, middle.base)));
}

TEST_F(MendTest, RetentionPassesOverAFileThatSomebodyHasDeleted) {
  ASSERT_EQ(follower.disk.Remove(middle.path), absl::OkStatus());
  EXPECT_TRUE(IsBeingMended(follower.Read(leader.bodies[6])));
  ASSERT_EQ(follower.log->DropBefore(last.base), absl::OkStatus());
  leader.Write(9);
  EXPECT_EQ(follower.CatchUpWith(leader), absl::OkStatus());
}

TEST_F(MendTest, DamageIsLostAndSpreadOnlyAfterThePeersHaveBeenAsked) {
  const Extent body = leader.bodies[8];
  leader.Flip(body.position + 20);
  DamageReports& reports = leader.log->damage_reports();
  Copy newcomer(3);
  EXPECT_TRUE(IsBeingMended(leader.Read(body)));
  EXPECT_TRUE(IsBeingMended(newcomer.CatchUpWith(leader)));
  EXPECT_EQ(newcomer.end() + kBatchHeaderSize, body.position);
  EXPECT_EQ(reports.FindNew(), body.position);

  reports.Settle(body, Prospect::kAwaitsPeer);
  EXPECT_TRUE(IsMendable(leader.Read(body)));
  EXPECT_FALSE(reports.has_new());
  reports.Settle(body, Prospect::kLost);
  EXPECT_TRUE(absl::IsDataLoss(leader.Read(body)));
  EXPECT_EQ(newcomer.CatchUpWith(leader), absl::OkStatus());
}

TEST_F(MendTest, ALogOpensInSpiteOfDamageAnywhereButInItsLastHeader) {
  ASSERT_EQ(follower.log->Seal(), absl::OkStatus());
  const LogPosition last_batch =
      LogPosition{ToInteger(leader.bodies[16].position) - kBatchHeaderSize};
  for (std::uint64_t offset = 0; offset < last.FileOffset(leader.end()); offset += 3) {
    if (offset - last.FileOffset(last_batch) < kBatchHeaderSize) continue;
    SCOPED_TRACE(offset);
    follower.disk.FlipBit(last.path, offset);
    ASSERT_EQ(follower.Open(AtDamage::kPassOver), absl::OkStatus());
    ASSERT_EQ(follower.end(), leader.end());
    ASSERT_EQ(follower.MendFrom(leader).value(), 0);
    ASSERT_EQ(follower.Content(), leader.Content());
  }

  follower.Flip(last_batch + 10);
  EXPECT_TRUE(absl::IsDataLoss(follower.Open(AtDamage::kPassOver)));
  ASSERT_EQ(follower.Open(AtDamage::kCutOffTail), absl::OkStatus());
  EXPECT_EQ(follower.end(), last_batch);
  ASSERT_EQ(follower.CatchUpWith(leader), absl::OkStatus());
  EXPECT_EQ(follower.Content(), leader.Content());
}

TEST_F(MendTest, TwoHeadersWithTheSameDamageDoNotPassForWholeUnderARecoveredSalt) {
  constexpr std::uint64_t kEpochField = 25;
  follower.disk.FlipBit(middle.path, 20);
  for (const int body : {6, 8})
    follower.Flip(
        LogPosition{ToInteger(leader.bodies[body].position) - kBatchHeaderSize + kEpochField});
  ASSERT_EQ(follower.Open(AtDamage::kPassOver), absl::OkStatus());
  EXPECT_EQ(follower.log->SegmentAt(middle.base).salt, middle.salt);
  ExpectToMend(follower);
}

TEST_F(MendTest, AnEmptiedLastFileCountsAsALostTail) {
  ASSERT_EQ(follower.FileOf(last)->Truncate(0), absl::OkStatus());
  EXPECT_TRUE(absl::IsDataLoss(follower.Open(AtDamage::kPassOver)));
  ASSERT_EQ(follower.Open(AtDamage::kCutOffTail), absl::OkStatus());
  EXPECT_EQ(follower.end(), last.base);
  EXPECT_EQ(follower.log->tail().epoch, 1);
}

TEST_F(MendTest, LogsAreMatchedPastDamageButNeverByGuessing) {
  const LogPosition second = LogPosition{ToInteger(leader.bodies[14].position) - kBatchHeaderSize};
  leader.Flip(last.base + 10);
  EXPECT_EQ(leader.log->FindLastBatch(1, leader.end()).value()->end(), leader.end());
  EXPECT_TRUE(IsMendable(leader.log->FindLastBatch(1, second).status()));
}

TEST_F(MendTest, ADiskThatFillsAtAnyByteOfACopyIsWaitedOutWithOrWithoutARestart) {
  for (std::uint64_t room = 0; room < leader.disk.used_bytes(); room += 13) {
    SCOPED_TRACE(room);
    Copy copy(room + 3);
    copy.disk.set_capacity(room);
    absl::Status status = copy.log->StartOver(leader.log->id(), {}, 0);
    if (status.ok()) status = copy.CatchUpWith(leader);
    ASSERT_TRUE(absl::IsResourceExhausted(status)) << status;
    const LogPosition confirmed = copy.end();
    ASSERT_TRUE(absl::IsResourceExhausted(copy.CatchUpWith(leader)));
    if (room % 2 == 0) {
      copy.disk.CutPower(0.5);
      copy.disk.set_capacity(0);
      ASSERT_EQ(copy.Open(), absl::OkStatus());
      ASSERT_GE(copy.end(), confirmed);
    }
    copy.disk.set_capacity(kStretch);
    ASSERT_EQ(copy.CatchUpWith(leader), absl::OkStatus());
    copy.disk.CutPower(0);
    ASSERT_EQ(copy.Open(), absl::OkStatus());
    ASSERT_EQ(copy.Content(), leader.Content());
  }
}

// Its second page has gone bad.
class BadSector final : public File {
 public:
  absl::StatusOr<std::string> Read(std::uint64_t offset, std::size_t size) override {
    if (offset < 8192 && offset + size > 4096) return absl::ErrnoToStatus(EIO, "cannot read");
    return std::string(size, 'x');
  }
  absl::Status Write(std::uint64_t /*offset*/, absl::string_view /*data*/) override {
    return Sync();
  }
  absl::Status Truncate(std::uint64_t /*size*/) override { return Sync(); }
  absl::Status Sync() override { return absl::UnimplementedError(""); }
  absl::StatusOr<std::uint64_t> Size() override { return Sync(); }
};

TEST(BadSectorTest, OnlyItsPageIsTakenForDamaged) {
  BadSector file;
  EXPECT_EQ(ReadWhatIsLeft(file, 4000, 5000).value(),
            std::string(96, 'x') + std::string(4096, '\0') + std::string(808, 'x'));
}

TEST(UncachedReadTest, GivesAnyRangeAndLeavesThePageCacheAsItWas) {
  const testing::TempDir dir;
  const std::string path = dir.path() / "file";
  std::string content;
  while (content.size() < 20000) absl::StrAppend(&content, content.size(), " ");
  ASSERT_EQ(ReplaceFile(PosixFileSystem(), dir.path(), "file", content), absl::OkStatus());
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* const mapped = ::mmap(nullptr, content.size(), PROT_READ, MAP_SHARED, descriptor, 0);
  const auto cached_pages = [&] {
    std::vector<unsigned char> pages(5);
    EXPECT_EQ(::mincore(mapped, content.size(), pages.data()), 0);
    return pages;
  };
  ::posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED);
  const std::vector<unsigned char> before = cached_pages();

  const auto file = PosixFileSystem().Open(path, OpenMode::kReadUncached).value();
  for (const std::size_t offset : {0, 1, 4095, 4096, 19990, 30000}) {
    for (const std::size_t size : {0, 1, 4096, 9000, 40000})
      EXPECT_EQ(file->Read(offset, size).value(),
                content.substr(std::min(offset, content.size()), size));
  }
  EXPECT_EQ(cached_pages(), before);
  ::munmap(mapped, content.size());
  ::close(descriptor);
}

}  // namespace
}  // namespace escrow::storage
