#include "storage/log/padding.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "storage/log/commit_log.h"
#include "storage/offline/log_walk.h"
#include "test-kit/src/simulated_disk.h"

namespace escrow::storage {
namespace {

class PaddingTest : public ::testing::Test {
 protected:
  static constexpr std::size_t kSmall = 1000;
  static constexpr std::uint64_t kPaddedLog = 256 << 10;

  void SetUp() override { ASSERT_EQ(Reopen(), absl::OkStatus()); }

  absl::Status Reopen() {
    log.reset();
    ++options.seed;
    auto opened = CommitLog::Open(*disk, options, {}, 0);
    if (!opened.ok()) return opened.status();
    log = *std::move(opened);
    return absl::OkStatus();
  }

  bool Write(std::size_t size) {
    Batch batch;
    batch.Reset(log->tail().end, 0, log->tail().next_index);
    batch.Add(ItemKind::kRecord, std::string(size, 'x'));
    return log->Append(batch, 0).ok();
  }
  void WriteUntil(std::uint64_t position, std::size_t size) {
    while (ToInteger(log->tail().end) < position) ASSERT_TRUE(Write(size));
  }

  Segment Active() const { return log->SegmentAt(log->tail().end); }
  std::uint64_t FileSize() const {
    return disk->Open(Active().path, OpenMode::kRead).value()->Size().value();
  }
  std::uint64_t BytesAfterEndMark() const {
    return FileSize() - Active().FileOffset(log->tail().end) - kBatchHeaderSize;
  }

  std::vector<Damage::Kind> Walk(WalkResult& walk) const {
    const auto accept = [](const Boundary&, const Item&) { return absl::OkStatus(); };
    EXPECT_EQ(WalkLog(*disk, {.directory = "log"}, walk, accept), absl::OkStatus());
    std::vector<Damage::Kind> kinds;
    kinds.reserve(walk.damage.size());
    for (const Damage& damage : walk.damage) kinds.push_back(damage.kind);
    return kinds;
  }

  std::unique_ptr<testing::SimulatedDisk> disk = std::make_unique<testing::SimulatedDisk>();
  LogOptions options{.directory = "log", .segment_size = 4 << 20};
  std::unique_ptr<CommitLog> log;
};

TEST_F(PaddingTest, SmallFramesShareOneGrowthOfTheFile) {
  WriteUntil(100'000, kSmall);
  EXPECT_EQ(BytesAfterEndMark(), 0);

  WriteUntil(kPaddedLog, kSmall);
  std::set<std::uint64_t> sizes;
  for (int i = 0; i < 100; ++i) {
    ASSERT_TRUE(Write(kSmall));
    sizes.insert(FileSize());
    EXPECT_LE(BytesAfterEndMark(), FileSize() / 8);
  }
  EXPECT_LE(sizes.size(), 4);
}

TEST_F(PaddingTest, LargeFramesAreNotWrittenTwice) {
  while (ToInteger(log->tail().end) < 3'500'000) {
    ASSERT_TRUE(Write(150'000));
    ASSERT_TRUE(Write(10'000));
    EXPECT_EQ(BytesAfterEndMark(), 0);
  }
}

TEST_F(PaddingTest, AFullSegmentHasNoneAndTheNextIsPaddedAgain) {
  options.segment_size = 2 * kPaddedLog;
  ASSERT_EQ(Reopen(), absl::OkStatus());
  WriteUntil(options.segment_size, kSmall);
  EXPECT_EQ(BytesAfterEndMark(), 0);
  WriteUntil(options.segment_size + kPaddedLog, kSmall);
  EXPECT_GT(BytesAfterEndMark(), 0);
}

TEST_F(PaddingTest, AFrameThatFitsOnAFullDiskIsWrittenWithoutIt) {
  WriteUntil(kPaddedLog, kSmall);
  ASSERT_EQ(Reopen(), absl::OkStatus());
  disk->set_capacity(disk->used_bytes() + (3 * kSmall));
  EXPECT_TRUE(Write(kSmall));
  EXPECT_TRUE(Write(kSmall));
  const LogPosition end = log->tail().end;
  disk->CutPower(0);
  ASSERT_EQ(Reopen(), absl::OkStatus());
  EXPECT_EQ(log->tail().end, end);
}

TEST_F(PaddingTest, APowerCutAtAnyStepKeepsWhatWasAcknowledged) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    log.reset();
    disk = std::make_unique<testing::SimulatedDisk>(seed);
    ASSERT_EQ(Reopen(), absl::OkStatus());
    WriteUntil(kPaddedLog, 40'000);
    // A new run has seen no large frame, and so pads its own.
    ASSERT_EQ(Reopen(), absl::OkStatus());
    disk->FailAfter(seed % 15);
    std::uint64_t acknowledged = log->tail().next_index;
    while (Write(8000)) ++acknowledged;
    disk->CutPower(0.9);
    ASSERT_EQ(Reopen(), absl::OkStatus());
    EXPECT_THAT(log->tail().next_index, ::testing::AnyOf(acknowledged, acknowledged + 1));
    ASSERT_TRUE(Write(kSmall));
    WalkResult walk;
    EXPECT_THAT(Walk(walk), ::testing::IsEmpty());
  }
}

TEST_F(PaddingTest, ARecycledFileIsOverwrittenInWholePagesAndSurvivesAPowerCutAtAnyStep) {
  constexpr std::uint64_t kPage = 4096;
  options.segment_size = 16 * kPage;
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    log.reset();
    disk = std::make_unique<testing::SimulatedDisk>(seed);
    ASSERT_EQ(Reopen(), absl::OkStatus());
    WriteUntil(options.segment_size + (2 * kSmall), kSmall);
    ASSERT_EQ(log->DropBefore(Active().base), absl::OkStatus());
    WriteUntil(ToInteger(Active().base) + options.segment_size + (2 * kPage), kSmall);

    const std::string rest = disk->Content(Active().path).substr(FileSize() - BytesAfterEndMark());
    EXPECT_GE(rest.find_first_not_of('\0'), (kPage - ((FileSize() - rest.size()) % kPage)) % kPage);
    EXPECT_THAT(rest, ::testing::HasSubstr("xxxx"));

    disk->FailAfter(seed % 10);
    std::uint64_t acknowledged = log->tail().next_index;
    while (Write(3000 + (seed * 41))) ++acknowledged;
    disk->CutPower(0.7);
    ASSERT_EQ(Reopen(), absl::OkStatus());
    EXPECT_THAT(log->tail().next_index, ::testing::AnyOf(acknowledged, acknowledged + 1));
  }
}

TEST_F(PaddingTest, TheEndMarkBeforeItStillGivesTheSaltOfALostHeader) {
  WriteUntil(kPaddedLog, kSmall);
  ASSERT_GT(BytesAfterEndMark(), 0);
  const auto file = disk->Open(Active().path, OpenMode::kWrite).value();
  ASSERT_EQ(file->Write(0, std::string(kSegmentHeaderSize + kBatchHeaderSize, '\0')),
            absl::OkStatus());

  WalkResult walk;
  EXPECT_THAT(Walk(walk),
              ::testing::ElementsAre(Damage::Kind::kSegmentHeader, Damage::Kind::kBatchHeader));
  EXPECT_EQ(walk.segments.back().salt, Active().salt);
  EXPECT_EQ(walk.end.position, log->tail().end);
}

}  // namespace
}  // namespace escrow::storage
