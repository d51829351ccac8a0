#include "storage/index/index.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "tests/support/temp_dir.h"

namespace escrow::storage {
namespace {

constexpr Series kSeries{'t', 7};

Slot SlotAt(std::uint64_t number, std::uint64_t position) {
  return {number, {LogPosition{position}, 100}, LogPosition{position + 100}, 1'700'000'000'000};
}

class IndexTest : public ::testing::Test {
 protected:
  void Flush(std::uint64_t covered) {
    ASSERT_EQ(store->Write(index.Freeze({.covered = LogPosition{covered}})->Encode()),
              absl::OkStatus());
    index.Thaw();
  }

  std::size_t CountRows() {
    std::size_t rows = 0;
    EXPECT_EQ(store->Scan("", [&](auto, auto) { return ++rows > 0; }), absl::OkStatus());
    return rows;
  }

  testing::TempDir directory;
  std::unique_ptr<KeyValueStore> store = OpenLevelDb(directory.path() / "index").value();
  Index index{*store};
};

TEST_F(IndexTest, AgreesWithAMapThroughFlushesReplacementsAndHiding) {
  std::mt19937_64 random(1);
  std::map<std::uint64_t, Slot> model;
  LogPosition floor{};
  for (std::uint64_t position = 1000; position < 3'000'000; position += 1000) {
    const Slot slot = SlotAt((random() % 600) + (random() % 3 * 5000), position);
    index.Put(kSeries, model[slot.number] = slot);
    index.Put({'t', 8}, SlotAt(slot.number + 1, position));
    if (random() % 100 == 0) Flush(position);
    if (random() % 400 == 0) index.HideBefore(floor = LogPosition{position / 2});

    const std::uint64_t first = random() % 11'000;
    const std::uint64_t end = first + (random() % 7000);
    const std::size_t limit = 1 + (random() % 300);
    std::vector<Slot> expected;
    for (auto at = model.lower_bound(first); at != model.lower_bound(end); ++at) {
      if (at->second.extent.position >= floor && expected.size() < limit)
        expected.push_back(at->second);
    }
    ASSERT_EQ(index.Read(kSeries, first, end, limit).value(), expected);
  }
}

TEST_F(IndexTest, FindsTheSlotsThatPointIntoAStretchOfTheLog) {
  for (std::uint64_t i = 0; i < 10; ++i) index.Put(kSeries, SlotAt(i, i * 700'000));
  index.Put({'o', 7}, SlotAt(0, 1'500'000));
  Flush(7'000'000);
  index.Put(kSeries, SlotAt(3, 8'000'000));
  index.Put(kSeries, SlotAt(5000, 1'500'000));
  std::vector<std::uint64_t> found;
  ASSERT_EQ(
      index.VisitPointingInto('t', LogPosition{1'400'000}, LogPosition{3'500'000},
                              [&](Series, const Slot& slot) { found.push_back(slot.number); }),
      absl::OkStatus());
  EXPECT_THAT(found, ::testing::ElementsAre(2, 4, 5000));
}

TEST_F(IndexTest, KeysAreFoundInMemoryAndInTheStore) {
  const Extent older{LogPosition{10}, 1};
  const Extent newer{LogPosition{20}, 1};
  index.PutKey("a1", older);
  index.PutKey("b", older);
  Flush(15);
  index.PutKey("a2", newer);
  index.PutKey("b", newer);
  EXPECT_EQ(index.FindKey("b").value(), newer);
  EXPECT_EQ(index.FindKey("a").value(), std::nullopt);
  const auto extents_of_a = [&] {
    std::vector<Extent> extents;
    const auto rows = index.FindKeys("a", "a", 10);
    for (const auto& [key, extent] : *rows) extents.push_back(extent);
    return extents;
  };
  EXPECT_EQ(extents_of_a(), std::vector({older, newer}));
  index.HideBefore(LogPosition{15});
  EXPECT_EQ(extents_of_a(), std::vector({newer}));
}

TEST_F(IndexTest, TheSweepErasesOnlyWhatRetentionHasOutdated) {
  for (std::uint64_t i = 0; i < 10; ++i) {
    index.Put(kSeries, SlotAt(i * kPageSlots, i * 1000));
    Flush((i + 1) * 1000);
  }
  std::string cursor;
  do {
    cursor = SweepIndex(*store, cursor, LogPosition{8000}, 3).value();
  } while (!cursor.empty());
  EXPECT_EQ(CountRows(), 5) << "two runs, their zones and the mark";
  EXPECT_EQ(index.Read(kSeries, 0, 10'000, 10)->size(), 2);
  EXPECT_EQ(index.StoredMark().value()->covered, LogPosition{10'000});
}

TEST(LevelDbTest, RemainsThatCannotBeOpenedAreDiscardedWhole) {
  const testing::TempDir directory;
  const std::string path = directory.path() / "index";
  ASSERT_EQ(OpenLevelDb(path).value()->Write({{"key", "value"}}), absl::OkStatus());
  std::filesystem::remove(path + "/CURRENT");
  EXPECT_EQ(OpenLevelDb(path).value()->Get("key").value(), std::nullopt);
}

}  // namespace
}  // namespace escrow::storage
