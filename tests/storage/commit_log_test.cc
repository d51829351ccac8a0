#include "storage/log/commit_log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include "absl/cleanup/cleanup.h"
#include "storage/coding.h"
#include "test-kit/src/simulated_disk.h"
#include "tests/support/temp_dir.h"

namespace escrow::storage {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

class CommitLogTest : public ::testing::Test {
 protected:
  struct Written {
    Extent body;
    Extent record;
  };

  void SetUp() override { ASSERT_EQ(Open(), absl::OkStatus()); }

  absl::Status Open(LogPosition known_durable = {}) {
    log.reset();
    ++options.seed;
    auto opened = CommitLog::Open(*disk, options, known_durable, 0);
    if (!opened.ok()) return opened.status();
    log = *std::move(opened);
    return absl::OkStatus();
  }

  absl::StatusOr<Written> TryAppend(const std::string& record, std::size_t body_size = 2000) {
    Batch batch;
    batch.Reset(log->tail().end, 0, log->tail().next_index);
    const Written written{batch.Add(ItemKind::kBody, std::string(body_size, record.back())),
                          batch.Add(ItemKind::kRecord, record)};
    const absl::Status status = log->Append(batch, 0);
    return status.ok() ? absl::StatusOr<Written>(written) : status;
  }
  Written Append(const std::string& record) { return TryAppend(record).value(); }

  std::vector<std::string> Records() {
    std::vector<std::string> records;
    const absl::Status status = log->Scan(log->start(), [&](const BatchHeader&, auto items) {
      records.emplace_back(items.back().content);
      return absl::OkStatus();
    });
    if (!status.ok()) records.emplace_back(status.message());
    return records;
  }

  absl::StatusOr<std::string> Read(const PinnedItems& items) {
    absl::StatusOr<std::string> result;
    items.Read([&](std::size_t, const auto& content) {
      result = content.ok() ? absl::StatusOr<std::string>(std::string(*content)) : content.status();
    });
    return result;
  }

  // Gives the place as an error has to name it.
  std::string Damage(Extent item, std::size_t at = kItemHeaderSize) {
    const Segment segment = log->SegmentAt(item.position);
    disk->FlipBit(segment.path, segment.FileOffset(item.position) + at);
    return segment.path + " at offset " + std::to_string(segment.FileOffset(item.position));
  }

  std::unique_ptr<testing::SimulatedDisk> disk = std::make_unique<testing::SimulatedDisk>();
  LogOptions options{.directory = "log", .segment_size = 8000};
  std::unique_ptr<CommitLog> log;
};

TEST(Crc32cTest, GivesTheStandardCheckValue) {
  EXPECT_EQ(Crc32c(0, "123456789"), 0xE3069283);
  EXPECT_EQ(Crc32c(Crc32c(0, "1234"), "56789"), 0xE3069283);
}

TEST_F(CommitLogTest, WhatWasAppendedSurvivesAPowerCutAcrossSegments) {
  std::vector<std::string> records;
  for (int i = 0; i < 20; ++i) Append(records.emplace_back("r" + std::to_string(i)));
  disk->CutPower(0);
  ASSERT_EQ(Open(), absl::OkStatus());
  EXPECT_EQ(Records(), records);
  EXPECT_EQ(disk->List("log")->size(), 5);
  EXPECT_EQ(log->tail().next_index, 21);
}

TEST_F(CommitLogTest, APowerCutAtAnyStepKeepsWhatWasAcknowledgedAndNothingPartial) {
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    log.reset();
    disk = std::make_unique<testing::SimulatedDisk>(seed);
    ASSERT_EQ(Open(), absl::OkStatus());
    disk->FailAfter(seed % 40);
    std::vector<std::string> acknowledged;
    while (TryAppend("r" + std::to_string(acknowledged.size())).ok()) {
      acknowledged.push_back("r" + std::to_string(acknowledged.size()));
    }
    disk->CutPower(0.7);
    ASSERT_EQ(Open(), absl::OkStatus());
    if (Records().size() > acknowledged.size()) {
      acknowledged.push_back("r" + std::to_string(acknowledged.size()));
    }
    EXPECT_EQ(log->tail().next_index, acknowledged.size() + 1);
    Append(acknowledged.emplace_back("after"));
    ASSERT_EQ(Records(), acknowledged);
  }
}

TEST_F(CommitLogTest, WhatRecoveryFoundInThePageCacheIsDurableAfterwards) {
  Append("a");
  disk->FailAfter(1);
  EXPECT_FALSE(TryAppend("b").ok());
  disk->Heal();
  EXPECT_FALSE(TryAppend("b").ok()) << "after a failed sync nothing more may be written";
  ASSERT_EQ(Open(), absl::OkStatus());
  EXPECT_THAT(Records(), ElementsAre("a", "b"));
  disk->CutPower(0);
  ASSERT_EQ(Open(), absl::OkStatus());
  EXPECT_THAT(Records(), ElementsAre("a", "b"));
}

TEST_F(CommitLogTest, ATornLastFrameIsSetAside) {
  Append("a");
  Damage(Append("b").body, 1000);
  ASSERT_EQ(Open(), absl::OkStatus());
  EXPECT_THAT(Records(), ElementsAre("a"));
  EXPECT_THAT(*disk->List("log"), Contains(EndsWith(".torn")));
}

TEST_F(CommitLogTest, ACleanEndIsNoTornTail) {
  Append("a");
  ASSERT_EQ(Open(), absl::OkStatus());
  EXPECT_THAT(*disk->List("log"), Not(Contains(EndsWith(".torn"))));
}

TEST_F(CommitLogTest, DamageBeforeALaterFrameIsCorruptionAndNothingIsCut) {
  const std::string path = log->SegmentAt({}).path;
  const std::string place = Damage(Append("a").record);
  Append("b");
  const std::string before = disk->Content(path);
  const absl::Status status = Open();
  EXPECT_TRUE(absl::IsDataLoss(status));
  EXPECT_THAT(std::string(status.message()), HasSubstr(place));
  EXPECT_EQ(disk->Content(path), before);
}

TEST_F(CommitLogTest, NoFlippedByteOfASealedLogGoesUnnoticed) {
  const Extent body = TryAppend("a", 20)->body;
  TryAppend("b", 0).IgnoreError();
  ASSERT_EQ(log->Seal(), absl::OkStatus());
  const Segment segment = log->SegmentAt({});
  for (std::uint64_t offset = 0, end = segment.FileOffset(log->tail().end); offset < end;
       ++offset) {
    disk->FlipBit(segment.path, offset);
    if (Open().ok()) {
      EXPECT_THAT(Records(), ElementsAre("a", "b")) << offset;
      EXPECT_TRUE(absl::IsDataLoss(Read(log->Pin({&body, 1})).status())) << offset;
    }
    disk->FlipBit(segment.path, offset);
  }
}

TEST_F(CommitLogTest, ALostEndMarkMakesNoTearOfAnEarlierFramesDamagedBody) {
  Damage(Append("a").body);
  Append("b");
  Damage({log->tail().end, 0}, 0);
  ASSERT_EQ(Open(), absl::OkStatus());
  EXPECT_THAT(Records(), ElementsAre("a", "b"));
}

TEST_F(CommitLogTest, APowerCutDuringAStartKeepsTheProofOfASealOrATornFrame) {
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    log.reset();
    disk = std::make_unique<testing::SimulatedDisk>(seed);
    ASSERT_EQ(Open(), absl::OkStatus());
    const Extent body = Append("a").body;
    if (const LogPosition end = log->tail().end; seed % 2 == 0) {
      ASSERT_EQ(log->Seal(), absl::OkStatus());
    } else {
      Append("torn");
      Damage({end, 0}, 0);
    }
    Damage(body);
    disk->FailAfter(seed / 2 % 20);
    Open().IgnoreError();
    disk->CutPower(0.5);
    ASSERT_EQ(Open(), absl::OkStatus());
    ASSERT_THAT(Records(), ElementsAre("a"));
  }
}

TEST_F(CommitLogTest, DamageToTheLastFrameIsCorruptionIfTheIndexCoversIt) {
  Damage(Append("a").record);
  EXPECT_TRUE(absl::IsDataLoss(Open(log->tail().end)));
}

TEST_F(CommitLogTest, ADamagedBodyCostsOnlyItself) {
  const Written damaged = Append("a");
  const Written sound = Append("b");
  const std::string place = Damage(damaged.body, 100);
  ASSERT_EQ(Open(), absl::OkStatus());
  EXPECT_THAT(Records(), ElementsAre("a", "b"));
  EXPECT_THAT(Read(log->Pin({&damaged.body, 1})).status().ToString(), HasSubstr(place));
  EXPECT_EQ(*Read(log->Pin({&sound.body, 1})), std::string(2000, 'b'));
}

TEST_F(CommitLogTest, ASegmentWhoseBaseOrTimeWouldOverflowIsRefused) {
  const auto expect_refused = [&](std::uint64_t base, std::int64_t now_ms) {
    disk = std::make_unique<testing::SimulatedDisk>();
    ASSERT_EQ(Open(), absl::OkStatus());
    ASSERT_EQ(log->StartOver(1, LogPosition{base}, now_ms), absl::OkStatus());
    EXPECT_THAT(Open().ToString(), AllOf(HasSubstr("DATA_LOSS"), HasSubstr("out of range")));
  };
  log.reset();
  expect_refused(UINT64_MAX, 0);
  expect_refused(0, INT64_MAX);
  expect_refused(0, INT64_MIN);
}

TEST_F(CommitLogTest, ASegmentThatBeginsInsideABatchIsDamage) {
  Append("a");
  const Segment inside{
      .path = SegmentPath("log", LogPosition{2}), .base = LogPosition{2}, .log_id = log->id()};
  const auto file = disk->Open(inside.path, OpenMode::kCreateEmpty).value();
  ASSERT_EQ(file->Write(0, inside.EncodeHeader()), absl::OkStatus());
  ASSERT_EQ(Open(), absl::OkStatus());
  EXPECT_THAT(Records(), ElementsAre(HasSubstr("runs into the next segment")));
}

TEST_F(CommitLogTest, AMissingSegmentIsRefused) {
  for (int i = 0; i < 12; ++i) Append("r");
  ASSERT_EQ(disk->Remove(log->SegmentAfter({})->path), absl::OkStatus());
  EXPECT_THAT(Open().ToString(), AllOf(HasSubstr("DATA_LOSS"), HasSubstr("missing")));
}

TEST_F(CommitLogTest, ARecycledFileRevealsNothingOfItsPast) {
  for (int i = 0; i < 8; ++i) Append("old");
  ASSERT_EQ(log->DropBefore(log->SegmentAfter({})->base), absl::OkStatus());
  EXPECT_THAT(*disk->List("log"), Contains(EndsWith(".spare")));
  Append("new");
  EXPECT_THAT(*disk->List("log"), Not(Contains(EndsWith(".spare"))));
  disk->CutPower(0);
  ASSERT_EQ(Open(), absl::OkStatus());
  EXPECT_THAT(Records(), ElementsAre("old", "old", "old", "old", "new"));
  EXPECT_FALSE(log->tail().torn);
}

TEST_F(CommitLogTest, ASpareThatCouldNotBeDeletedGoesAtTheNextTry) {
  for (int i = 0; i < 12; ++i) Append("r");
  ASSERT_EQ(log->DropBefore(log->tail().end), absl::OkStatus());
  disk->FailAfter(0);
  ASSERT_FALSE(log->DropBefore({}, /*may_recycle=*/false).ok());
  ASSERT_THAT(*disk->List("log"), Contains(EndsWith(".spare")));
  disk->Heal();
  ASSERT_EQ(log->DropBefore({}, /*may_recycle=*/false), absl::OkStatus());
  EXPECT_THAT(*disk->List("log"), Not(Contains(EndsWith(".spare"))));
}

TEST_F(CommitLogTest, APinnedItemOutlivesItsSegment) {
  const Extent body = Append("a").body;
  for (int i = 0; i < 4; ++i) Append("b");
  PinnedItems pinned = log->Pin({&body, 1});
  ASSERT_EQ(log->DropBefore(log->tail().end), absl::OkStatus());
  for (int i = 0; i < 8; ++i) Append("c");
  EXPECT_EQ(*Read(pinned), std::string(2000, 'a'));
  EXPECT_TRUE(absl::IsNotFound(Read(log->Pin({&body, 1})).status()));
  const std::uint64_t used = disk->used_bytes();
  pinned = {};
  EXPECT_LT(disk->used_bytes(), used);
  EXPECT_THAT(*disk->List("log"), Not(Contains(EndsWith(".spare"))));
}

TEST(SparseReadTest, OneItemInEachOfHundredsOfSegmentsTakesFewDescriptors) {
  constexpr std::size_t kSegments = 400;
  const testing::TempDir directory;
  const auto log =
      CommitLog::Open(PosixFileSystem(), {.directory = directory.path()}, {}, 0).value();
  std::vector<Extent> extents;
  for (std::size_t i = 0; i < kSegments; ++i) {
    Batch batch;
    batch.Reset(log->tail().end, 0, log->tail().next_index);
    extents.push_back(batch.Add(ItemKind::kBody, std::to_string(i)));
    ASSERT_EQ(log->Append(batch, 0, /*in_new_segment=*/true), absl::OkStatus());
  }
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const absl::Cleanup restore = [&] { setrlimit(RLIMIT_NOFILE, &usual); };
  // The log keeps 16 idle files open, and the one that is being read.
  const auto in_use = static_cast<rlim_t>(PosixFileSystem().List("/proc/self/fd")->size());
  const rlimit tight{in_use + 17, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &tight), 0);

  const PinnedItems pinned = log->Pin(extents);
  const auto count_readable = [&] {
    std::size_t count = 0;
    pinned.Read([&](std::size_t rank, const auto& content) {
      count += content.ok() && *content == std::to_string(rank) ? 1 : 0;
    });
    return count;
  };
  EXPECT_EQ(count_readable(), kSegments);
  ASSERT_EQ(log->DropBefore(log->tail().end), absl::OkStatus());
  EXPECT_EQ(count_readable(), kSegments);
}

}  // namespace
}  // namespace escrow::storage
