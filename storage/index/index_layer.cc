#include "storage/index/index_layer.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "storage/coding.h"

namespace escrow::storage {
namespace {

// An index of any other layout is rebuilt, so this can change without a new format version.
constexpr std::uint64_t kIndexLayout = 5;
constexpr int kZoneBits = 20;
constexpr std::size_t kPageIdSize = 17;
// Beside a slot's number in its page: which of its extras follow.
constexpr std::uint64_t kHasFirstExtras = kPageSlots;
constexpr std::uint64_t kHasLastExtra = 2 * kPageSlots;

void AppendPageId(std::string& key, PageId id) {
  key.push_back(id.series.kind);
  AppendSortable(key, id.series.id);
  AppendSortable(key, id.page);
}

PageId LoadPageId(absl::string_view bytes) {
  return {{bytes[0], LoadSortable(&bytes[1])}, LoadSortable(&bytes[9])};
}

std::string Varints(std::initializer_list<std::uint64_t> numbers) {
  std::string value;
  for (const std::uint64_t number : numbers) AppendVarint(value, number);
  return value;
}

std::string EncodeRun(const std::vector<Slot>& run, const std::string& latest) {
  std::string value = latest;
  std::uint64_t position = 0;
  std::uint64_t numbered_in = 0;
  std::uint64_t time = 0;
  for (const Slot& slot : run) {
    const bool has_first = slot.extras[0] != 0 || slot.extras[1] != 0;
    const bool has_last = slot.extras[2] != 0;
    AppendVarint(value, (slot.number % kPageSlots) + (has_first ? kHasFirstExtras : 0) +
                            (has_last ? kHasLastExtra : 0));
    AppendDelta(value, ToInteger(slot.extent.position), position);
    AppendVarint(value, slot.extent.size);
    AppendDelta(value, ToInteger(slot.numbered_in), numbered_in);
    AppendDelta(value, slot.numbered_at_ms, time);
    if (has_first) value += Varints({slot.extras[0], slot.extras[1]});
    if (has_last) AppendVarint(value, slot.extras[2]);
  }
  return value;
}

}  // namespace

std::vector<KeyValueStore::Change> IndexLayer::Encode() const {
  std::vector<KeyValueStore::Change> changes;
  for (const auto& [id, run] : runs) {
    // A zone that comes up twice gives the same row twice.
    std::vector<LogPosition> zones;
    LogPosition latest{};
    for (const Slot& slot : run) {
      const LogPosition zone{ToInteger(slot.extent.position) >> kZoneBits << kZoneBits};
      if (zones.empty() || zones.back() != zone) zones.push_back(zone);
      latest = std::max(latest, slot.extent.position);
    }
    std::string suffix;
    AppendPageId(suffix, id);
    AppendSortable(suffix, ToInteger(mark.covered));
    const std::string head = Varints({ToInteger(latest)});
    changes.push_back({"r" + suffix, EncodeRun(run, head)});
    for (const LogPosition zone : zones) changes.push_back({rows::ZonePrefix(zone) + suffix, head});
  }
  for (const auto& [key, extent] : keys) {
    changes.push_back({rows::KeyRow(key), Varints({ToInteger(extent.position), extent.size})});
  }
  changes.push_back(
      {std::string(rows::kMarkKey),
       Varints({kIndexLayout, mark.log_id, ToInteger(mark.covered), ToInteger(mark.checkpoint)})});
  return changes;
}

namespace rows {

std::optional<IndexMark> DecodeMark(absl::string_view value) {
  if (TakeVarint(value) != kIndexLayout) return std::nullopt;
  return IndexMark{.log_id = TakeVarint(value),
                   .covered = LogPosition{TakeVarint(value)},
                   .checkpoint = LogPosition{TakeVarint(value)}};
}

LogPosition Latest(absl::string_view value) { return LogPosition{TakeVarint(value)}; }

std::string KeyRow(absl::string_view key) { return absl::StrCat("k", key); }

Extent DecodeExtent(absl::string_view value) {
  return {LogPosition{TakeVarint(value)}, static_cast<std::uint32_t>(TakeVarint(value))};
}

std::string RunPrefix(PageId page) {
  std::string key = "r";
  AppendPageId(key, page);
  return key;
}

std::optional<PageId> PageOfRun(absl::string_view key) {
  if (key.size() <= kPageIdSize || key[0] != 'r') return std::nullopt;
  return LoadPageId(key.substr(1));
}

void DecodeRun(absl::string_view value, std::uint64_t page_number, Page& page) {
  TakeVarint(value);
  std::uint64_t position = 0;
  std::uint64_t numbered_in = 0;
  std::uint64_t time = 0;
  while (!value.empty()) {
    const std::uint64_t head = TakeVarint(value);
    const auto take_if = [&](std::uint64_t flag) {
      return (head & flag) != 0 ? TakeVarint(value) : 0;
    };
    page.Put(
        {.number = (page_number * kPageSlots) + (head % kPageSlots),
         .extent = {LogPosition{TakeDelta(value, position)},
                    static_cast<std::uint32_t>(TakeVarint(value))},
         .numbered_in = LogPosition{TakeDelta(value, numbered_in)},
         .numbered_at_ms = static_cast<std::int64_t>(TakeDelta(value, time)),
         .extras = {take_if(kHasFirstExtras), take_if(kHasFirstExtras), take_if(kHasLastExtra)}});
  }
}

std::string ZonePrefix(LogPosition position) {
  std::string key = "z";
  AppendSortable(key, ToInteger(position) >> kZoneBits);
  return key;
}

PageId PageOfZone(absl::string_view key) { return LoadPageId(key.substr(9)); }

}  // namespace rows
}  // namespace escrow::storage
