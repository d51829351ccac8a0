#include "broker/runtime/replayer.h"

#include <glog/logging.h>

#include <algorithm>
#include <array>

#include "broker/runtime/index/indexed_history.h"
#include "broker/runtime/index/indexing.h"
#include "broker/runtime/index/timeline.h"
#include "broker/runtime/index/trails.h"
#include "broker/runtime/recovery.h"
#include "common/status_macros.h"

namespace escrow::runtime {
namespace {

using core::Millis;
using v1::records::Record;

// An election waits for the piece in hand, so it is kept to some tens of milliseconds. Work is
// counted in bytes of records, and bodies count for less, since they are only checked.
constexpr std::uint64_t kWorkPerPiece = 512 * kKiB;
constexpr std::uint64_t kBodyBytesPerWork = 16;
constexpr std::size_t kEntriesPerWrite = 256 << 10;
constexpr std::size_t kMostEntriesInMemory = 4'000'000;
constexpr Millis kRestAfterDamage = std::chrono::seconds(10);

absl::Status MissingSegments(const storage::CommitLog& log) {
  return log.DamageAt(log.start(), "the segments before this one are missing");
}

}  // namespace

Replayer::Replayer(std::shared_ptr<storage::CommitLog> log, storage::KeyValueStore& store,
                   storage::IndexMark stored)
    : log_(std::move(log)),
      store_(store),
      stored_(stored),
      indexed_(stored),
      scanned_(stored),
      index_(std::make_unique<storage::Index>(store)) {}

absl::StatusOr<bool> Replayer::Advance(LogPosition until, core::Moment now) {
  DropStateIfClockWasSet(now);
  until = std::max(until, scanned_.covered);
  const absl::Status status = ScanSome(until, now);
  // The node is still a good replica, and the segment may be mended or outlived.
  if (absl::IsDataLoss(status) && machine_ && applied_ < scanned_.covered) {
    LOG(ERROR) << "This node cannot get ready to lead: " << status.message();
    machine_.reset();
    next_attempt_ = now.steady + kRestAfterDamage;
    return true;
  }
  ESCROW_RETURN_IF_ERROR(status);
  ESCROW_RETURN_IF_ERROR(StoreIndexIfLarge());
  // A copy that began in the middle of the log has to wait for a checkpoint.
  if (!machine_ && Next() >= until && scanned_.checkpoint >= log_->start() &&
      now.steady >= next_attempt_) {
    BeginState(now);
  }
  return Next() < until;
}

absl::Status Replayer::IndexAll() {
  const LogPosition end = log_->tail().end;
  while (!lacks_room_ && indexed_.covered < end) {
    ESCROW_RETURN_IF_ERROR(ScanSome(end, {}));
    ESCROW_RETURN_IF_ERROR(StoreIndexIfLarge());
  }
  return StoreIndex();
}

absl::StatusOr<Replayer::Result> Replayer::Finish(core::Moment now) {
  DropStateIfClockWasSet(now);
  const LogPosition end = log_->tail().end;
  bool may_store = true;
  while (!machine_ || lacks_room_ || Next() < end) {
    ResumeIndexing();
    if (!machine_ && Next() >= end) {
      if (scanned_.checkpoint < log_->start()) return MissingSegments(*log_);
      BeginState(now);
    }
    ESCROW_RETURN_IF_ERROR(ScanSome(end, now));
    if (may_store) ESCROW_RETURN_IF_ERROR(StoreIndexIfLarge());
    may_store &= !lacks_room_;
    if (index_->unfrozen_entries() > kMostEntriesInMemory) {
      return absl::ResourceExhaustedError(
          "the disk has no room for the index, which is too large for memory; free some space");
    }
  }
  if (machine_->state.floor < log_->start()) return MissingSegments(*log_);
  return Result{.log = std::move(log_),
                .machine = std::move(machine_),
                .index = std::move(index_),
                .stored = stored_,
                .checkpoint = scanned_.checkpoint,
                .checkpoint_bytes = checkpoint_bytes_};
}

absl::Status Replayer::StoreIndex() {
  if (unstored_bytes() == 0) return absl::OkStatus();
  absl::Status status = store_.Write(index_->Freeze(indexed_)->Encode());
  index_->Thaw();
  if (status.ok()) stored_ = indexed_;
  indexed_ = stored_;
  lacks_room_ = absl::IsResourceExhausted(status);
  return lacks_room_ ? absl::OkStatus() : status;
}

absl::Status Replayer::StoreIndexIfLarge() {
  return index_->unfrozen_entries() < kEntriesPerWrite ? absl::OkStatus() : StoreIndex();
}

LogPosition Replayer::Next() const {
  const LogPosition next = lacks_room_ ? scanned_.covered : indexed_.covered;
  return machine_ ? std::min(next, applied_) : next;
}

absl::Status Replayer::ScanSome(LogPosition until, core::Moment now) {
  // The log was trimmed past an index that had no room.
  if (!lacks_room_ && stored_.covered < log_->start()) {
    ESCROW_ASSIGN_OR_RETURN(stored_, MarkFor(*log_, store_));
    indexed_ = stored_;
  }
  std::uint64_t work = 0;
  const absl::Status status = log_->Scan(
      Next(),
      [&](const storage::BatchHeader& batch, std::span<const storage::Item> items) {
        ESCROW_ASSIGN_OR_RETURN(const std::uint64_t more, Visit(batch, items, now));
        work += more;
        return work < kWorkPerPiece ? absl::OkStatus() : absl::CancelledError();
      },
      until);
  return work < kWorkPerPiece ? status : absl::OkStatus();
}

absl::StatusOr<std::uint64_t> Replayer::Visit(const storage::BatchHeader& batch,
                                              std::span<const storage::Item> items,
                                              core::Moment now) {
  const bool indexes = !lacks_room_ && batch.position == indexed_.covered;
  const bool applies = machine_ && batch.position == applied_;
  std::uint64_t work = storage::kBatchHeaderSize;
  LogPosition checkpoint{};
  for (const storage::Item& item : items) {
    if (item.kind == storage::ItemKind::kBody) {
      work += item.extent.size / kBodyBytesPerWork;
      if (indexes && item.intact) IndexBody(item.content, item.extent, *index_);
      LOG_IF(ERROR, applies && !item.intact)
          << log_->DamageAt(item.extent.position, "a message is damaged").message();
      continue;
    }
    work += item.extent.size;
    // Most records fit in here, and then cost no allocation.
    alignas(std::max_align_t) std::array<char, 4 * kKiB> space;
    google::protobuf::Arena arena(space.data(), space.size());
    Record& record = *Record::default_instance().New(&arena);
    ESCROW_RETURN_IF_ERROR(ParseRecord(*log_, item.extent, item.content, record));
    if (indexes) {
      IndexRecord(record, item.extent, *index_);
      IndexTrails(record, item.extent, *index_);
    }
    if (applies) Apply(record, item.extent, now);
    floor_ = std::max({floor_, LogPosition{record.trimmed().floor()},
                       LogPosition{record.checkpoint_head().floor()}});
    if (record.checkpoint_chunk().last())
      checkpoint = LogPosition{record.checkpoint_chunk().head_batch()};
  }
  const auto pass = [&](storage::IndexMark& mark) {
    mark.covered = std::max(mark.covered, batch.end());
    mark.checkpoint = std::max(mark.checkpoint, checkpoint);
  };
  // It may lie past the damage that has stopped the state.
  if (checkpoint > scanned_.checkpoint) next_attempt_ = {};
  pass(scanned_);
  if (indexes) pass(indexed_);
  if (applies) applied_ = batch.end();
  return work;
}

void Replayer::Apply(const Record& record, Extent extent, core::Moment now) {
  if (record.has_checkpoint_head()) open_checkpoint_bytes_ = extent.size;
  if (record.has_checkpoint_chunk()) open_checkpoint_bytes_ += extent.size;
  if (record.checkpoint_chunk().last()) checkpoint_bytes_ = open_checkpoint_bytes_;
  if (!awaits_head_) {
    // A state that is whole has all that a later checkpoint brings.
    if (!record.has_checkpoint_chunk() || awaits_chunks_)
      core::Apply(record, now, machine_->state, machine_->timers);
    awaits_chunks_ &= !record.checkpoint_chunk().last();
  } else if (record.has_checkpoint_head()) {
    core::Restore(record, now, machine_->state, machine_->timers);
    awaits_head_ = false;
  }
}

void Replayer::BeginState(core::Moment now) {
  machine_ = std::make_unique<core::StateMachine>();
  applied_ = scanned_.checkpoint;
  awaits_head_ = awaits_chunks_ = applied_ > LogPosition{};
  begun_at_ = now;
}

// Waits that began at a record's time have been measured against the clock as it was.
void Replayer::DropStateIfClockWasSet(core::Moment now) {
  const Millis step = Millis(now.wall_ms - begun_at_.wall_ms) - (now.steady - begun_at_.steady);
  if (!machine_ || std::chrono::abs(step) <= kClockTolerance) return;
  LOG(WARNING) << "The wall clock has been set, so the state is rebuilt";
  machine_.reset();
}

}  // namespace escrow::runtime
