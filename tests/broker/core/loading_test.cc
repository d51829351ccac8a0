#include "broker/runtime/read/loading.h"

#include <gtest/gtest.h>

#include "test-kit/src/simulated_disk.h"

namespace escrow::testing {
namespace {

TEST(LoadingTest, APullLeavesOutWhatRetentionTookWhileItWaitedToBeMended) {
  SimulatedDisk disk;
  const auto log =
      storage::CommitLog::Open(disk, {.directory = "log", .has_peers = true}, {}, 0).value();
  v1::StoredMessage stored;
  stored.mutable_message()->set_body("whole");
  core::Effect effect;
  v1::PullResponse& pull = *std::get<v1::Reply>(effect.message).mutable_pull();
  for (const char* receipt : {"rotten", "whole"}) {
    storage::Batch batch;
    batch.Reset(log->tail().end, 0, log->tail().next_index);
    effect.to_load.push_back(batch.Add(storage::ItemKind::kBody, stored.SerializeAsString()));
    ASSERT_EQ(log->Append(batch, 0, /*in_new_segment=*/true), absl::OkStatus());
    pull.add_deliveries()->set_receipt(receipt);
  }
  const Extent rotten = effect.to_load.front();
  const storage::Segment segment = log->SegmentAt(rotten.position);
  const auto file = disk.Open(segment.path, storage::OpenMode::kWrite).value();
  ASSERT_EQ(file->Write(segment.FileOffset(rotten.end()) - 1, "?"), absl::OkStatus());
  const storage::PinnedItems items = log->Pin(effect.to_load);
  ASSERT_TRUE(storage::IsBeingMended(runtime::LoadMessages(items, effect)));

  ASSERT_EQ(log->DropBefore(effect.to_load.back().position), absl::OkStatus());
  ASSERT_EQ(runtime::LoadMessages(items, effect), absl::OkStatus());
  EXPECT_EQ(pull.damaged_size(), 0);
  ASSERT_EQ(pull.deliveries_size(), 1);
  EXPECT_EQ(pull.deliveries(0).receipt(), "whole");

  // What was gone before it was handed out is a loss, and is reported.
  effect.to_load = {rotten};
  ASSERT_EQ(runtime::LoadMessages(log->Pin(effect.to_load), effect), absl::OkStatus());
  EXPECT_EQ(pull.deliveries_size(), 0);
  EXPECT_EQ(pull.damaged_size(), 1);
}

}  // namespace
}  // namespace escrow::testing
