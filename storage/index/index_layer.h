// What the index holds, and its layout in the key-value store.
#pragma once

#include <array>
#include <bitset>
#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "common/extent.h"
#include "storage/index/key_value_store.h"

namespace escrow::storage {

// A numbered sequence, such as a topic's offsets. Its meaning is the caller's.
struct Series {
  char kind = 0;
  std::uint64_t id = 0;

  auto operator<=>(const Series&) const = default;
};

struct Slot {
  std::uint64_t number = 0;
  Extent extent;
  // Where and when the slot got its number.
  LogPosition numbered_in{};
  std::int64_t numbered_at_ms = 0;
  // The caller's own. Zeros take no room in the store.
  std::array<std::uint64_t, 3> extras{};

  bool operator==(const Slot&) const = default;
};

// Slots are stored a page at a time, since LevelDB's cost is per key.
inline constexpr std::uint64_t kPageSlots = 256;

struct PageId {
  Series series;
  std::uint64_t page = 0;

  auto operator<=>(const PageId&) const = default;
};

// One page, put together from its runs. A later slot replaces an earlier one with its number.
struct Page {
  std::bitset<kPageSlots> filled;
  std::array<Slot, kPageSlots> slots;

  void Put(const Slot& slot) {
    filled.set(slot.number % kPageSlots);
    slots[slot.number % kPageSlots] = slot;
  }
};

// How far the index reaches.
struct IndexMark {
  std::uint64_t log_id = 0;
  // Everything before this is in the index.
  LogPosition covered{};
  // The batch in which the last whole checkpoint before `covered` begins.
  LogPosition checkpoint{};
};

// The entries of one range of the log, which reach the store in one write.
struct IndexLayer {
  // A run stays where it is while others are added.
  std::map<PageId, std::vector<Slot>> runs;
  absl::btree_map<std::string, Extent> keys;
  std::size_t entries = 0;
  // About the size of its rows.
  std::uint64_t bytes = 0;
  IndexMark mark;

  std::vector<KeyValueStore::Change> Encode() const;
};

// The store's rows. Each value but the mark's begins with the latest log position that the row
// refers to, so that one sweep can tell which rows retention has outdated.
//
//   m                             -> layout version, IndexMark
//   k key                         -> extent
//   r series page covered         -> a run: the page's slots that one layer added
//   z zone series page covered    -> (nothing): that run points into this 1 MiB zone of the log
namespace rows {

inline constexpr absl::string_view kMarkKey = "m";
std::optional<IndexMark> DecodeMark(absl::string_view value);

LogPosition Latest(absl::string_view value);

std::string KeyRow(absl::string_view key);
Extent DecodeExtent(absl::string_view value);

std::string RunPrefix(PageId page);
std::optional<PageId> PageOfRun(absl::string_view key);
void DecodeRun(absl::string_view value, std::uint64_t page_number, Page& page);

std::string ZonePrefix(LogPosition position);
PageId PageOfZone(absl::string_view key);

}  // namespace rows
}  // namespace escrow::storage
