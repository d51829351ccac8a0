// The derived index: from numbers and keys to places in the log.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "storage/index/index_layer.h"
#include "storage/index/key_value_store.h"

namespace escrow::storage {

// New entries are served from memory and reach the store a layer at a time. For one thread; only
// the writing of a frozen layer and the sweep are meant for another.
class Index {
 public:
  explicit Index(KeyValueStore& store) : store_(store) {}

  // How far the stored index reaches; nothing if it is empty or of another layout.
  absl::StatusOr<std::optional<IndexMark>> StoredMark();

  void Put(Series series, const Slot& slot);
  void PutKey(std::string key, Extent extent);
  // Entries that point before `floor` are no longer found.
  void HideBefore(LogPosition floor) { floor_ = floor; }

  // The first `limit` slots with numbers in [first, end).
  absl::StatusOr<std::vector<Slot>> Read(Series series, std::uint64_t first, std::uint64_t end,
                                         std::size_t limit);
  absl::StatusOr<std::optional<Extent>> FindKey(const std::string& key);
  // Of the keys that begin with `prefix`, the first `limit` from `from` on.
  absl::StatusOr<absl::btree_map<std::string, Extent>> FindKeys(const std::string& prefix,
                                                                const std::string& from,
                                                                std::size_t limit);
  // Visits the slots of every series of this kind that point into [from, to).
  absl::Status VisitPointingInto(char kind, LogPosition from, LogPosition to,
                                 absl::FunctionRef<void(Series, const Slot&)> visit);

  std::size_t unfrozen_entries() const { return newest_.entries; }
  std::uint64_t unwritten_bytes() const { return newest_.bytes + (frozen_ ? frozen_->bytes : 0); }
  // Closes the newest layer. Once its Encode() is in the store, call Thaw() before the next
  // Freeze().
  std::shared_ptr<const IndexLayer> Freeze(IndexMark mark);
  void Thaw() { frozen_.reset(); }

 private:
  struct RecentRun {
    PageId id;
    std::vector<Slot>* slots = nullptr;
  };

  std::vector<Slot>& RunOf(PageId id);
  // Oldest first.
  std::vector<const IndexLayer*> Layers() const;
  void AddFromMemory(PageId id, Page& page) const;
  absl::Status AddFromStore(PageId id, Page& page);
  absl::StatusOr<std::optional<std::uint64_t>> NextPage(PageId after);

  KeyValueStore& store_;
  IndexLayer newest_;
  // Of `newest_`. A transaction adds to four series, and the next one mostly to the same pages.
  std::array<RecentRun, 6> recent_;
  std::shared_ptr<const IndexLayer> frozen_;
  LogPosition floor_{};
};

// Looks at up to `rows` rows from `cursor` on, and erases those that only point before `floor`.
// Gives the cursor to go on with, which is empty at the end.
absl::StatusOr<std::string> SweepIndex(KeyValueStore& store, const std::string& cursor,
                                       LogPosition floor, std::size_t rows);

}  // namespace escrow::storage
