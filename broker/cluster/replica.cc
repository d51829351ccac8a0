#include "broker/cluster/replica.h"

#include <glog/logging.h>

#include "absl/strings/str_cat.h"
#include "broker/runtime/recovery.h"
#include "broker/runtime/retention/segment_deleter.h"
#include "common/status_macros.h"

namespace escrow::cluster {
namespace {

// An election has to wait for the job, so it is kept short.
constexpr std::uint64_t kBytesPerIndexJob = 32 * kMiB;

}  // namespace

peers::Position Replica::PositionIn(std::uint64_t log_id) const {
  peers::Position position;
  if (log_->id() != log_id) return position;
  if (is_empty()) {
    position.set_empty_at(ToInteger(end()));
  } else {
    position.mutable_last()->set_epoch(log_->tail().epoch);
    position.mutable_last()->set_end(ToInteger(end()));
  }
  return position;
}

absl::Status Replica::Rewind(const peers::Mark& mark, std::int64_t now_ms) {
  ESCROW_ASSIGN_OR_RETURN(const auto last,
                          log_->FindLastBatch(mark.epoch(), LogPosition{mark.end()}));
  if (!last) return Reseed(log_->id(), log_->start(), now_ms);
  LOG(WARNING) << "Cutting off " << end() - last->end() << " bytes of epoch " << log_->tail().epoch
               << " that the leader does not have";
  ESCROW_ASSIGN_OR_RETURN(const storage::IndexMark indexed, runtime::MarkFor(*log_, store_));
  if (indexed.covered > last->end()) ESCROW_RETURN_IF_ERROR(ClearIndex());
  scanned_.reset();
  return log_->TruncateAfter(*last);
}

absl::Status Replica::Reseed(std::uint64_t log_id, LogPosition start, std::int64_t now_ms) {
  LOG(INFO) << "Copying the log from the leader"
            << (is_empty() ? "" : ", in place of one that it no longer reaches back to");
  ESCROW_RETURN_IF_ERROR(ClearIndex());
  ESCROW_RETURN_IF_ERROR(log_->StartOver(log_id, start, now_ms));
  mark_ = {.log_id = log_id, .covered = start};
  return absl::OkStatus();
}

absl::Status Replica::BeginEpoch(std::uint64_t epoch, const std::string& leader,
                                 std::int64_t now_ms) {
  v1::records::Record record;
  record.set_at_ms(now_ms);
  record.mutable_elected()->set_leader(leader);
  storage::Batch batch;
  batch.Reset(end(), epoch, log_->tail().next_index);
  batch.Add(storage::ItemKind::kRecord, record.SerializeAsString());
  return log_->Append(batch, now_ms);
}

absl::StatusOr<bool> Replica::IndexAndTrim(LogPosition committed, bool disk_is_short) {
  if (!mark_ || mark_->covered < log_->start()) {
    ESCROW_ASSIGN_OR_RETURN(mark_, runtime::MarkFor(*log_, store_));
    is_index_new_ = mark_->covered == log_->start();
  }
  const LogPosition until = std::min(committed, mark_->covered + kBytesPerIndexJob);
  const absl::StatusOr<LogPosition> floor = runtime::CatchUp(*log_, store_, until, *mark_);
  if (absl::IsDataLoss(floor.status()) && is_index_new_) {
    // Not a DataLoss, since clearing the index again would not help.
    return absl::FailedPreconditionError(absl::StrCat(
        floor.status().message(), "; empty the data directory, and the node copies the log anew"));
  }
  if (absl::IsResourceExhausted(floor.status())) {
    ESCROW_ASSIGN_OR_RETURN(const bool has_more, TrimWithoutIndex(committed));
    return has_more ? absl::StatusOr<bool>(true) : floor.status();
  }
  ESCROW_RETURN_IF_ERROR(floor.status());
  floor_ = std::max(floor_, *floor);
  ESCROW_RETURN_IF_ERROR(log_->DropBefore(std::min(floor_, mark_->checkpoint), !disk_is_short));
  if (!cursor_ && runtime::IsSweepDue(swept_, log_->start(), mark_->covered)) {
    swept_ = log_->start();
    cursor_.emplace();
  }
  ESCROW_RETURN_IF_ERROR(Sweep(disk_is_short));
  return mark_->covered < committed || cursor_;
}

absl::StatusOr<bool> Replica::TrimWithoutIndex(LogPosition committed) {
  if (!scanned_ || scanned_->covered < mark_->covered) scanned_ = mark_;
  const LogPosition until = std::min(committed, scanned_->covered + kBytesPerIndexJob);
  ESCROW_ASSIGN_OR_RETURN(const LogPosition floor,
                          runtime::FindFloor(*log_, store_, until, *scanned_));
  floor_ = std::max(floor_, floor);
  ESCROW_RETURN_IF_ERROR(
      log_->DropBefore(std::min(floor_, scanned_->checkpoint), /*may_recycle=*/false));
  return scanned_->covered < committed;
}

absl::Status Replica::Sweep(bool disk_is_short) {
  if (!cursor_) {
    // Left to itself, the store frees the space of swept rows only as new ones push them down.
    if (disk_is_short && has_swept_) {
      ESCROW_RETURN_IF_ERROR(store_.Compact());
      has_swept_ = false;
    }
    return absl::OkStatus();
  }
  ESCROW_ASSIGN_OR_RETURN(cursor_,
                          storage::SweepIndex(store_, *cursor_, swept_, runtime::kRowsPerSweepJob));
  has_swept_ = true;
  if (cursor_->empty()) cursor_.reset();
  return absl::OkStatus();
}

absl::Status Replica::ClearIndex() {
  ForgetIndex();
  cursor_.reset();
  floor_ = swept_ = {};
  return store_.Clear();
}

}  // namespace escrow::cluster
