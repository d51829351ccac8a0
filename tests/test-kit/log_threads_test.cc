// The commit log on real files, with the threads that a broker gives it. Mainly for TSan to watch.
#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "storage/log/commit_log.h"
#include "tests/support/temp_dir.h"

namespace escrow::storage {
namespace {

std::string ContentOf(std::size_t number) { return std::string(500, 'x') + std::to_string(number); }

// It may have been dropped, but not changed.
void ExpectWholeOrGone(CommitLog& log, Extent extent, const std::string& content) {
  log.Pin({&extent, 1}).Read([&](std::size_t /*rank*/, absl::StatusOr<absl::string_view> read) {
    EXPECT_TRUE(read.ok() ? *read == content
                          : absl::IsNotFound(read.status()) && extent.position < log.start())
        << read.status();
  });
}

TEST(LogThreadsTest, ReadsAndRetentionRunBesideTheAppends) {
  const testing::TempDir directory;
  const auto log = CommitLog::Open(PosixFileSystem(),
                                   {.directory = directory.path() / "log", .segment_size = 2048},
                                   /*known_durable=*/{}, /*now_ms=*/0)
                       .value();
  const LogPosition first_start = log->start();
  std::vector<Extent> extents(40);
  std::atomic<std::size_t> durable = 0;
  // Calls `act` whenever more is durable, until all is.
  const auto follow = [&](auto act) {
    return std::jthread([&, act] {
      for (std::size_t seen = 0; seen < extents.size();) {
        durable.wait(seen);
        seen = durable;
        act(seen);
      }
    });
  };
  const auto read = [&](std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) ExpectWholeOrGone(*log, extents[i], ContentOf(i));
  };
  const auto drop = [&](std::size_t count) {
    EXPECT_EQ(log->DropBefore(extents[count / 2].position), absl::OkStatus());
  };
  {
    const std::array followers{follow(read), follow(read), follow(drop)};
    for (std::size_t i = 0; i < extents.size(); ++i) {
      Batch batch;
      batch.Reset(log->tail().end, /*epoch=*/0, log->tail().next_index);
      extents[i] = batch.Add(ItemKind::kRecord, ContentOf(i));
      EXPECT_EQ(log->Append(batch, /*now_ms=*/0), absl::OkStatus());
      ++durable;
      durable.notify_all();
    }
  }
  EXPECT_GT(log->start(), first_start);
  EXPECT_LE(log->start(), extents[extents.size() / 2].position);
}

}  // namespace
}  // namespace escrow::storage
