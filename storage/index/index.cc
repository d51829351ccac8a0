#include "storage/index/index.h"

#include <glog/logging.h>

#include <algorithm>

#include "absl/container/btree_set.h"
#include "absl/strings/match.h"
#include "common/status_macros.h"

namespace escrow::storage {
namespace {

// About what these add to the store: a run and its zone, a slot, and a key beyond its own length.
constexpr std::uint64_t kBytesPerRun = 96;
constexpr std::uint64_t kBytesPerSlot = 12;
constexpr std::uint64_t kBytesPerKey = 12;

bool HasAll(const Page& page, std::uint64_t first, std::uint64_t end) {
  for (std::uint64_t number = first; number < end; ++number) {
    if (!page.filled[number % kPageSlots]) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<std::optional<IndexMark>> Index::StoredMark() {
  ESCROW_ASSIGN_OR_RETURN(const auto value, store_.Get(rows::kMarkKey));
  return value ? rows::DecodeMark(*value) : std::nullopt;
}

std::vector<Slot>& Index::RunOf(PageId id) {
  for (const RecentRun& recent : recent_) {
    if (recent.slots != nullptr && recent.id == id) return *recent.slots;
  }
  const auto [run, is_new] = newest_.runs.try_emplace(id);
  if (is_new) newest_.bytes += kBytesPerRun;
  // A series that has filled one page within a layer is likely to fill the next.
  if (is_new && run != newest_.runs.begin() && std::prev(run)->first.series == id.series &&
      std::prev(run)->second.size() >= kPageSlots) {
    run->second.reserve(kPageSlots);
  }
  std::shift_right(recent_.begin(), recent_.end(), 1);
  recent_.front() = {id, &run->second};
  return run->second;
}

void Index::Put(Series series, const Slot& slot) {
  RunOf({series, slot.number / kPageSlots}).push_back(slot);
  newest_.bytes += kBytesPerSlot;
  ++newest_.entries;
}

void Index::PutKey(std::string key, Extent extent) {
  newest_.bytes += key.size() + kBytesPerKey;
  newest_.keys.insert_or_assign(std::move(key), extent);
  ++newest_.entries;
}

std::shared_ptr<const IndexLayer> Index::Freeze(IndexMark mark) {
  CHECK(frozen_ == nullptr);
  newest_.mark = mark;
  recent_ = {};
  frozen_ = std::make_shared<const IndexLayer>(std::exchange(newest_, {}));
  return frozen_;
}

std::vector<const IndexLayer*> Index::Layers() const {
  if (frozen_) return {frozen_.get(), &newest_};
  return {&newest_};
}

void Index::AddFromMemory(PageId id, Page& page) const {
  for (const IndexLayer* layer : Layers()) {
    const auto run = layer->runs.find(id);
    if (run == layer->runs.end()) continue;
    for (const Slot& slot : run->second) page.Put(slot);
  }
}

absl::Status Index::AddFromStore(PageId id, Page& page) {
  return store_.Scan(rows::RunPrefix(id), [&](absl::string_view key, absl::string_view value) {
    if (rows::PageOfRun(key) != id) return false;
    rows::DecodeRun(value, id.page, page);
    return true;
  });
}

absl::StatusOr<std::optional<std::uint64_t>> Index::NextPage(PageId after) {
  std::optional<std::uint64_t> next;
  const PageId from{after.series, after.page + 1};
  ESCROW_RETURN_IF_ERROR(
      store_.Scan(rows::RunPrefix(from), [&](absl::string_view key, absl::string_view value) {
        const std::optional<PageId> id = rows::PageOfRun(key);
        if (!id || id->series != after.series) return false;
        if (rows::Latest(value) >= floor_) next = id->page;
        return !next;
      }));
  for (const IndexLayer* layer : Layers()) {
    const auto run = layer->runs.lower_bound(from);
    if (run == layer->runs.end() || run->first.series != after.series) continue;
    next = std::min(next.value_or(run->first.page), run->first.page);
  }
  return next;
}

absl::StatusOr<std::vector<Slot>> Index::Read(Series series, std::uint64_t first, std::uint64_t end,
                                              std::size_t limit) {
  std::vector<Slot> found;
  Page page;
  while (first < end && found.size() < limit) {
    const PageId id{series, first / kPageSlots};
    const std::uint64_t stop = first + std::min(end - first, kPageSlots - (first % kPageSlots));
    page.filled.reset();
    AddFromMemory(id, page);
    // Readers at the tail never reach the store.
    const std::uint64_t enough = first + std::min(stop - first, limit - found.size());
    const bool in_memory = HasAll(page, first, enough);
    if (!in_memory) {
      ESCROW_RETURN_IF_ERROR(AddFromStore(id, page));
      AddFromMemory(id, page);
    }
    const std::size_t before = found.size();
    for (; first < (in_memory ? enough : stop) && found.size() < limit; ++first) {
      const Slot& slot = page.slots[first % kPageSlots];
      if (page.filled[first % kPageSlots] && slot.extent.position >= floor_) found.push_back(slot);
    }
    if (found.size() == before && first == stop && first < end) {
      ESCROW_ASSIGN_OR_RETURN(const auto next, NextPage(id));
      first = next ? *next * kPageSlots : end;
    }
  }
  return found;
}

absl::StatusOr<std::optional<Extent>> Index::FindKey(const std::string& key) {
  std::optional<Extent> found;
  for (const IndexLayer* layer : Layers()) {
    if (const auto row = layer->keys.find(key); row != layer->keys.end()) found = row->second;
  }
  if (!found) {
    ESCROW_ASSIGN_OR_RETURN(const auto value, store_.Get(rows::KeyRow(key)));
    if (value) found = rows::DecodeExtent(*value);
  }
  return found && found->position >= floor_ ? found : std::nullopt;
}

absl::StatusOr<absl::btree_map<std::string, Extent>> Index::FindKeys(const std::string& prefix,
                                                                     const std::string& from,
                                                                     std::size_t limit) {
  absl::btree_map<std::string, Extent> found;
  const auto keep = [&](absl::string_view key, Extent extent) {
    if (extent.position >= floor_) found[key] = extent;
  };
  const std::string row_prefix = rows::KeyRow(prefix);
  ESCROW_RETURN_IF_ERROR(
      store_.Scan(rows::KeyRow(from), [&](absl::string_view key, absl::string_view value) {
        if (!absl::StartsWith(key, row_prefix)) return false;
        keep(key.substr(1), rows::DecodeExtent(value));
        return found.size() < limit;
      }));
  for (const IndexLayer* layer : Layers()) {
    auto row = layer->keys.lower_bound(from);
    for (; row != layer->keys.end() && absl::StartsWith(row->first, prefix); ++row) {
      if (found.size() >= limit && row->first > found.rbegin()->first) break;
      keep(row->first, row->second);
    }
  }
  while (found.size() > limit) found.erase(std::prev(found.end()));
  return found;
}

absl::Status Index::VisitPointingInto(char kind, LogPosition from, LogPosition to,
                                      absl::FunctionRef<void(Series, const Slot&)> visit) {
  from = std::max(from, floor_);
  const auto points_inside = [&](const Slot& slot) {
    return slot.extent.position >= from && slot.extent.position < to;
  };
  absl::btree_set<PageId> pages;
  const std::string last_zone = rows::ZonePrefix(to);
  ESCROW_RETURN_IF_ERROR(
      store_.Scan(rows::ZonePrefix(from), [&](absl::string_view key, absl::string_view value) {
        if (key.substr(0, last_zone.size()) > last_zone) return false;
        const PageId id = rows::PageOfZone(key);
        if (id.series.kind == kind && rows::Latest(value) >= from) pages.insert(id);
        return true;
      }));
  for (const IndexLayer* layer : Layers()) {
    for (const auto& [id, run] : layer->runs) {
      if (id.series.kind == kind && std::ranges::any_of(run, points_inside)) pages.insert(id);
    }
  }
  Page page;
  for (const PageId& id : pages) {
    page.filled.reset();
    ESCROW_RETURN_IF_ERROR(AddFromStore(id, page));
    AddFromMemory(id, page);
    for (std::size_t i = 0; i < kPageSlots; ++i) {
      if (page.filled[i] && points_inside(page.slots[i])) visit(id.series, page.slots[i]);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> SweepIndex(KeyValueStore& store, const std::string& cursor,
                                       LogPosition floor, std::size_t rows) {
  std::vector<KeyValueStore::Change> erasures;
  std::string next;
  ESCROW_RETURN_IF_ERROR(store.Scan(cursor, [&](absl::string_view key, absl::string_view value) {
    if (rows-- == 0) {
      next = std::string(key);
      return false;
    }
    if (key != rows::kMarkKey && rows::Latest(value) < floor)
      erasures.push_back({std::string(key)});
    return true;
  }));
  if (!erasures.empty()) ESCROW_RETURN_IF_ERROR(store.Write(erasures));
  return next;
}

}  // namespace escrow::storage
