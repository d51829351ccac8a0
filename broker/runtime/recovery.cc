#include "broker/runtime/recovery.h"

#include <glog/logging.h>

#include "broker/runtime/indexed_history.h"
#include "broker/runtime/indexing.h"
#include "common/status_macros.h"

namespace escrow::runtime {
namespace {

using storage::BatchHeader;
using storage::Item;
using storage::ItemKind;

constexpr std::size_t kEntriesPerRebuildWrite = 256 << 10;

// The store's mark, if it can be trusted for the log in `segments`.
absl::StatusOr<std::optional<storage::IndexMark>> UsableMark(
    storage::KeyValueStore& store, const std::vector<storage::Segment>& segments) {
  const auto mark = storage::Index(store).StoredMark();
  if (!mark.ok() && !absl::IsDataLoss(mark.status())) return mark.status();
  if (mark.ok() && *mark &&
      (segments.empty() ||
       ((*mark)->log_id == segments.front().log_id && (*mark)->covered >= segments.front().base))) {
    return *mark;
  }
  LOG_IF(WARNING, !segments.empty()) << "Building the index from the log";
  ESCROW_RETURN_IF_ERROR(store.Clear());
  return std::nullopt;
}

absl::Status MissingSegments(const storage::CommitLog& log) {
  return log.DamageAt(log.start(), "the segments before this one are missing");
}

absl::Status CatchUp(storage::CommitLog& log, storage::KeyValueStore& store,
                     storage::IndexMark& mark) {
  storage::Index index(store);
  const auto write = [&] {
    absl::Status written = store.Write(index.Freeze(mark)->Encode());
    index.Thaw();
    return written;
  };

  v1::records::Record record;
  const LogPosition from = mark.covered;
  ESCROW_RETURN_IF_ERROR(log.Scan(from, [&](const BatchHeader& batch, std::span<const Item> items) {
    for (const Item& item : items) {
      if (item.kind == ItemKind::kBody) {
        if (item.intact) IndexBody(item.content, item.extent, index);
        continue;
      }
      ESCROW_RETURN_IF_ERROR(ParseRecord(log, item.extent, item.content, record));
      IndexRecord(record, item.extent, index);
      if (record.checkpoint_chunk().last()) {
        mark.checkpoint = LogPosition{record.checkpoint_chunk().head_batch()};
      }
    }
    mark.covered = batch.end();
    return index.unfrozen_entries() < kEntriesPerRebuildWrite ? absl::OkStatus() : write();
  }));
  return mark.covered == from ? absl::OkStatus() : write();
}

}  // namespace

absl::StatusOr<RecoveredLog> RecoverLogAndIndex(storage::FileSystem& files,
                                                storage::KeyValueStore& store,
                                                const storage::LogOptions& options,
                                                std::int64_t now_ms) {
  ESCROW_RETURN_IF_ERROR(files.CreateDirectories(options.directory));
  ESCROW_ASSIGN_OR_RETURN(const auto segments, storage::ListSegments(files, options.directory));
  ESCROW_ASSIGN_OR_RETURN(const auto stored, UsableMark(store, segments));
  RecoveredLog recovered;
  ESCROW_ASSIGN_OR_RETURN(
      recovered.log,
      storage::CommitLog::Open(files, options, stored ? stored->covered : LogPosition{}, now_ms));
  recovered.mark = stored.value_or(
      storage::IndexMark{.log_id = recovered.log->id(), .covered = recovered.log->start()});
  ESCROW_RETURN_IF_ERROR(CatchUp(*recovered.log, store, recovered.mark));
  return recovered;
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
