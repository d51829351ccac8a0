#include "broker/runtime/recovery.h"

#include <glog/logging.h>

#include "broker/runtime/index/indexed_history.h"
#include "broker/runtime/index/indexing.h"
#include "broker/runtime/index/trails.h"
#include "common/status_macros.h"

namespace escrow::runtime {
namespace {

using storage::BatchHeader;
using storage::Item;
using storage::ItemKind;

constexpr std::size_t kEntriesPerRebuildWrite = 256 << 10;
constexpr std::size_t kMostEntriesInMemory = 4'000'000;

// The store's mark, if it can be trusted for a log that begins with `first`, which is null for
// none.
absl::StatusOr<std::optional<storage::IndexMark>> UsableMark(storage::KeyValueStore& store,
                                                             const storage::Segment* first) {
  const auto mark = storage::Index(store).StoredMark();
  if (!mark.ok() && !absl::IsDataLoss(mark.status())) return mark.status();
  if (mark.ok() && *mark &&
      (first == nullptr || ((*mark)->log_id == first->log_id && (*mark)->covered >= first->base))) {
    return *mark;
  }
  LOG_IF(WARNING, first != nullptr) << "Building the index from the log";
  ESCROW_RETURN_IF_ERROR(store.Clear());
  return std::nullopt;
}

storage::IndexMark EmptyMark(const storage::CommitLog& log) {
  return {.log_id = log.id(), .covered = log.start()};
}

absl::Status MissingSegments(const storage::CommitLog& log) {
  return log.DamageAt(log.start(), "the segments before this one are missing");
}

// Moves `mark` past each batch that it has indexed. Gives the highest floor that they state.
absl::StatusOr<LogPosition> IndexBatches(storage::CommitLog& log, storage::Index& index,
                                         LogPosition until, storage::IndexMark& mark,
                                         absl::FunctionRef<absl::Status()> after_each) {
  v1::records::Record record;
  std::uint64_t floor = 0;
  const auto visit = [&](const BatchHeader& batch, std::span<const Item> items) {
    for (const Item& item : items) {
      if (item.kind == ItemKind::kBody) {
        if (item.intact) IndexBody(item.content, item.extent, index);
        continue;
      }
      ESCROW_RETURN_IF_ERROR(ParseRecord(log, item.extent, item.content, record));
      IndexRecord(record, item.extent, index);
      IndexTrails(record, item.extent, index);
      floor = std::max({floor, record.trimmed().floor(), record.checkpoint_head().floor()});
      if (record.checkpoint_chunk().last()) {
        mark.checkpoint = LogPosition{record.checkpoint_chunk().head_batch()};
      }
    }
    mark.covered = batch.end();
    return after_each();
  };
  ESCROW_RETURN_IF_ERROR(log.Scan(mark.covered, visit, until));
  return LogPosition{floor};
}

}  // namespace

absl::StatusOr<LogPosition> CatchUp(storage::CommitLog& log, storage::KeyValueStore& store,
                                    LogPosition until, storage::IndexMark& mark) {
  if (mark.covered >= until) return LogPosition{};
  storage::Index index(store);
  storage::IndexMark reached = mark;
  const auto write = [&] {
    ESCROW_RETURN_IF_ERROR(store.Write(index.Freeze(reached)->Encode()));
    index.Thaw();
    mark = reached;
    return absl::OkStatus();
  };
  const auto write_if_many = [&] {
    return index.unfrozen_entries() < kEntriesPerRebuildWrite ? absl::OkStatus() : write();
  };
  ESCROW_ASSIGN_OR_RETURN(const LogPosition floor,
                          IndexBatches(log, index, until, reached, write_if_many));
  ESCROW_RETURN_IF_ERROR(write());
  return floor;
}

absl::StatusOr<LogPosition> FindFloor(storage::CommitLog& log, storage::KeyValueStore& store,
                                      LogPosition until, storage::IndexMark& mark) {
  storage::Index unused(store);
  return IndexBatches(log, unused, until, mark, [] { return absl::OkStatus(); });
}

absl::StatusOr<LogPosition> CatchUpInMemory(storage::CommitLog& log, storage::IndexMark mark,
                                            storage::Index& index) {
  const auto check_size = [&] {
    if (index.unfrozen_entries() <= kMostEntriesInMemory) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        "the disk has no room for the index, which is too large for memory; free some space");
  };
  ESCROW_RETURN_IF_ERROR(IndexBatches(log, index, log.tail().end, mark, check_size).status());
  return mark.checkpoint;
}

absl::StatusOr<RecoveredLog> OpenLog(storage::FileSystem& files, storage::KeyValueStore& store,
                                     const storage::LogOptions& options, std::int64_t now_ms) {
  ESCROW_RETURN_IF_ERROR(files.CreateDirectories(options.directory));
  ESCROW_ASSIGN_OR_RETURN(const auto segments, storage::ListSegments(files, options.directory));
  ESCROW_ASSIGN_OR_RETURN(const auto stored,
                          UsableMark(store, segments.empty() ? nullptr : &segments.front()));
  RecoveredLog recovered;
  ESCROW_ASSIGN_OR_RETURN(
      recovered.log,
      storage::CommitLog::Open(files, options, stored ? stored->covered : LogPosition{}, now_ms));
  recovered.mark = stored.value_or(EmptyMark(*recovered.log));
  return recovered;
}

absl::StatusOr<storage::IndexMark> MarkFor(const storage::CommitLog& log,
                                           storage::KeyValueStore& store) {
  const storage::Segment first = log.SegmentAt(log.start());
  ESCROW_ASSIGN_OR_RETURN(const auto stored, UsableMark(store, &first));
  return stored.value_or(EmptyMark(log));
}

absl::Status ReplayLog(storage::CommitLog& log, LogPosition checkpoint, core::Core& core) {
  if (checkpoint < log.start()) return MissingSegments(log);
  bool restored = checkpoint == LogPosition{};
  v1::records::Record record;
  ESCROW_RETURN_IF_ERROR(
      log.Scan(checkpoint, [&](const BatchHeader& /*batch*/, std::span<const Item> items) {
        for (const Item& item : items) {
          if (item.kind == ItemKind::kBody) {
            LOG_IF(ERROR, !item.intact)
                << log.DamageAt(item.extent.position, "a message is damaged").message();
            continue;
          }
          ESCROW_RETURN_IF_ERROR(ParseRecord(log, item.extent, item.content, record));
          if (restored) {
            core.Replay(record);
          } else if (record.has_checkpoint_head()) {
            core.Restore(record);
            restored = true;
          }
        }
        return absl::OkStatus();
      }));
  return core.state().floor < log.start() ? MissingSegments(log) : absl::OkStatus();
}

}  // namespace escrow::runtime
