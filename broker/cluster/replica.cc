#include "broker/cluster/replica.h"

#include <glog/logging.h>

#include "absl/strings/str_cat.h"
#include "broker/runtime/recovery.h"
#include "broker/runtime/retention/segment_deleter.h"
#include "common/status_macros.h"

namespace escrow::cluster {
namespace {

// A node that is catching up writes its index, and so can trim, after this much of the log.
constexpr std::uint64_t kBytesPerIndexWrite = 32 * kMiB;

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
  const auto found = log_->FindLastBatch(mark.epoch(), LogPosition{mark.end()});
  // The disk gives the same error for a read as for a write, but a new copy helps only here.
  if (storage::IsMendable(found.status()) || storage::IsDamage(found.status()))
    return absl::DataLossError(found.status().message());
  ESCROW_ASSIGN_OR_RETURN(const std::optional<storage::BatchHeader> last, found);
  if (!last) return Reseed(log_->id(), log_->start(), now_ms);
  LOG(WARNING) << "Cutting off " << end() - last->end() << " bytes of epoch " << log_->tail().epoch
               << " that the leader does not have";
  ESCROW_ASSIGN_OR_RETURN(const storage::IndexMark indexed, runtime::MarkFor(*log_, store_));
  if (indexed.covered > last->end()) ESCROW_RETURN_IF_ERROR(ClearIndex());
  // Only an operator's force takes back what was committed.
  if (replayer_ && replayer_->scanned().covered > last->end()) replayer_.reset();
  return log_->TruncateAfter(*last);
}

absl::Status Replica::Reseed(std::uint64_t log_id, LogPosition start, std::int64_t now_ms) {
  LOG(INFO) << "Copying the log from the leader"
            << (is_empty() ? "" : ", in place of one that it no longer reaches back to");
  ESCROW_RETURN_IF_ERROR(ClearIndex());
  return log_->StartOver(log_id, start, now_ms);
}

absl::Status Replica::BeginEpoch(std::uint64_t epoch, const std::string& leader,
                                 std::int64_t now_ms) {
  ESCROW_RETURN_IF_ERROR(log_->Resume());
  v1::records::Record record;
  record.set_at_ms(now_ms);
  record.mutable_elected()->set_leader(leader);
  storage::Batch batch;
  batch.Reset(end(), epoch, log_->tail().next_index);
  batch.Add(storage::ItemKind::kRecord, record.SerializeAsString());
  return log_->Append(batch, now_ms);
}

absl::Status Replica::OpenReplayer() {
  if (replayer_) return absl::OkStatus();
  ESCROW_ASSIGN_OR_RETURN(const storage::IndexMark mark, runtime::MarkFor(*log_, store_));
  replayer_ = std::make_unique<runtime::Replayer>(log_, store_, mark);
  is_index_new_ = mark.covered == log_->start();
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<runtime::Replayer>> Replica::TakeReplayer() {
  ESCROW_RETURN_IF_ERROR(OpenReplayer());
  return std::move(replayer_);
}

absl::StatusOr<bool> Replica::Replay(LogPosition committed, core::Moment now) {
  ESCROW_RETURN_IF_ERROR(OpenReplayer());
  absl::StatusOr<bool> has_more = replayer_->Advance(committed, now);
  if (!absl::IsDataLoss(has_more.status()) || !is_index_new_) return has_more;
  // Not a DataLoss, since clearing the index again would not help.
  return absl::FailedPreconditionError(absl::StrCat(
      has_more.status().message(), "; empty the data directory, and the node copies the log anew"));
}

absl::StatusOr<bool> Replica::IndexAndTrim(LogPosition committed, bool disk_is_short,
                                           core::Moment now) {
  ESCROW_RETURN_IF_ERROR(OpenReplayer());
  runtime::Replayer& replayer = *replayer_;
  const bool lacked_room = replayer.ResumeIndexing();
  ESCROW_ASSIGN_OR_RETURN(bool has_more, Replay(committed, now));
  if (!has_more || lacked_room || replayer.unstored_bytes() >= kBytesPerIndexWrite)
    ESCROW_RETURN_IF_ERROR(replayer.StoreIndex());
  // The state never needs what lies before either of these checkpoints.
  if (replayer.lacks_room()) {
    ESCROW_ASSIGN_OR_RETURN(has_more, Replay(committed, now));
    ESCROW_RETURN_IF_ERROR(log_->DropBefore(
        std::min(replayer.floor(), replayer.scanned().checkpoint), /*may_recycle=*/false));
    if (has_more) return true;
    return absl::ResourceExhaustedError("the disk has no room for the index");
  }
  const storage::IndexMark& stored = replayer.stored();
  ESCROW_RETURN_IF_ERROR(
      log_->DropBefore(std::min(replayer.floor(), stored.checkpoint), !disk_is_short));
  if (!cursor_ && runtime::IsSweepDue(swept_, log_->start(), stored.covered)) {
    swept_ = log_->start();
    cursor_.emplace();
  }
  ESCROW_RETURN_IF_ERROR(Sweep(disk_is_short));
  return has_more || cursor_;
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

absl::Status Replica::GiveUpBefore(LogPosition start) {
  LOG(WARNING) << "Deleting damaged segments that the leader has deleted already";
  ESCROW_RETURN_IF_ERROR(ClearIndex());
  return log_->DropBefore(start, /*may_recycle=*/false);
}

absl::Status Replica::ClearIndex() {
  replayer_.reset();
  cursor_.reset();
  swept_ = {};
  return store_.Clear();
}

}  // namespace escrow::cluster
