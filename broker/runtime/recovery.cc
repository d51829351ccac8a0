#include "broker/runtime/recovery.h"

#include <glog/logging.h>

#include "common/status_macros.h"

namespace escrow::runtime {
namespace {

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

}  // namespace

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

}  // namespace escrow::runtime
