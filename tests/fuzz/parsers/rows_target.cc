// Any bytes read as a row of the index, and what they say survives being stored again. The offsets
// of a checkpoint read back as they were saved. Those are decoded only from what was encoded, since
// a record that has a valid checksum and makes no sense stops the broker on purpose.
#include <glog/logging.h>

#include <memory>
#include <set>

#include "broker/core/state/offset_set.h"
#include "storage/coding.h"
#include "storage/index/index_layer.h"
#include "tests/fuzz/parsers/targets.h"

namespace escrow::fuzz {
namespace {

namespace rows = storage::rows;

constexpr storage::PageId kPage{.series = {.kind = 't', .id = 5}, .page = 3};

std::vector<storage::Slot> SlotsIn(absl::string_view run) {
  const auto page = std::make_unique<storage::Page>();
  rows::DecodeRun(run, kPage.page, *page);
  std::vector<storage::Slot> slots;
  for (std::size_t i = 0; i < storage::kPageSlots; ++i) {
    if (!page->filled[i]) continue;
    slots.push_back(page->slots[i]);
    CHECK_EQ(slots.back().number, (kPage.page * storage::kPageSlots) + i);
  }
  return slots;
}

void CheckIndexRows(absl::string_view value) {
  const std::vector<storage::Slot> slots = SlotsIn(value);
  const Extent extent = rows::DecodeExtent(value);
  const storage::IndexLayer layer{.runs = {{kPage, slots}},
                                  .keys = {{"key", extent}},
                                  .mark = rows::DecodeMark(value).value_or(storage::IndexMark{})};
  for (const auto& [key, stored] : layer.Encode()) {
    const std::string row = stored.value_or("");
    if (key == rows::kMarkKey) {
      const std::optional<storage::IndexMark> mark = rows::DecodeMark(row);
      CHECK(mark && mark->log_id == layer.mark.log_id && mark->covered == layer.mark.covered &&
            mark->checkpoint == layer.mark.checkpoint);
    } else if (key == rows::KeyRow("key")) {
      CHECK(rows::DecodeExtent(row) == extent && rows::Latest(row) == extent.position);
    } else if (rows::PageOfRun(key) == kPage) {
      CHECK(SlotsIn(row) == slots);
      for (const storage::Slot& slot : slots) CHECK(slot.extent.position <= rows::Latest(row));
    } else {
      CHECK(rows::PageOfZone(key) == kPage);
    }
  }
}

// The input is the gaps between the offsets.
std::set<std::uint64_t> OffsetsIn(absl::string_view gaps) {
  std::set<std::uint64_t> offsets;
  for (std::uint64_t next = 0; !gaps.empty(); ++next) {
    offsets.insert(next += TakeVarint(gaps) % (std::uint64_t{1} << 40));
  }
  return offsets;
}

void CheckOffsetSet(std::set<std::uint64_t> offsets) {
  core::OffsetSet set;
  for (const std::uint64_t offset : offsets) set.Append(offset);
  std::erase_if(offsets,
                [&](std::uint64_t offset) { return offset % 5 == 4 && set.Erase(offset); });
  const core::OffsetSet read = core::OffsetSet::Decode(set.Encode());
  CHECK_EQ(read.size(), offsets.size());
  std::uint64_t from = 0;
  for (const std::uint64_t offset : offsets) {
    CHECK(offset % 5 != 4 && read.Next(from) == offset);
    from = offset + 1;
  }
  CHECK(!read.Next(from));
}

void CheckOffsetQueue(const std::set<std::uint64_t>& offsets) {
  if (offsets.empty()) return;
  core::OffsetQueue queue(*offsets.begin());
  for (auto next = std::next(offsets.begin()); next != offsets.end(); ++next) queue.Push(*next);
  for (const std::uint64_t offset : offsets) {
    if (offset % 3 == 0) {
      core::records::CheckpointHead::KeyQueue saved;
      queue.SaveTo(saved);
      queue = core::OffsetQueue(saved);
    }
    CHECK_EQ(queue.front(), offset);
    CHECK_EQ(queue.Pop(), offset != *offsets.rbegin());
  }
}

}  // namespace

void FuzzRows(absl::string_view input) {
  CheckIndexRows(input);
  const std::set<std::uint64_t> offsets = OffsetsIn(input);
  CheckOffsetSet(offsets);
  CheckOffsetQueue(offsets);
}

std::vector<std::string> RowsSeeds() {
  const storage::IndexLayer layer{
      .runs = {{kPage,
                {{.number = 768, .extent = {LogPosition{4096}, 100}, .numbered_at_ms = 1000},
                 {.number = 769, .extent = {LogPosition{1 << 21}, 7}, .extras = {1, 2}}}}},
      .keys = {{"key", {LogPosition{9}, 1}}},
      .mark = {.log_id = 7, .covered = LogPosition{1 << 22}}};
  std::vector<std::string> seeds = {std::string("\0\0\0\xfc\x7f\0\0\x05", 8)};
  for (const auto& change : layer.Encode()) seeds.push_back(change.value.value_or(""));
  return seeds;
}

}  // namespace escrow::fuzz
