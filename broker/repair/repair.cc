#include "broker/repair/repair.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/status_macros.h"
#include "storage/log/commit_log.h"
#include "storage/log/lost_body.h"
#include "storage/offline/log_patch.h"

namespace escrow::repair {
namespace {

constexpr int kBodiesPerMove = 4096;

class Appender {
 public:
  static absl::StatusOr<Appender> Open(const std::string& directory) {
    const std::int64_t now_ms = absl::ToUnixMillis(absl::Now());
    ESCROW_ASSIGN_OR_RETURN(
        auto log, storage::CommitLog::Open(storage::PosixFileSystem(),
                                           {.directory = directory, .seed = std::random_device()()},
                                           LogPosition{}, now_ms));
    return Appender(std::move(log), now_ms);
  }

  absl::Status RaiseFloor() {
    record_.mutable_trimmed()->set_floor(ToInteger(log_->start()));
    return Write();
  }

  // Lets the index find `body`. Without a place of its own it gets a stand-in, which consumers and
  // checkers are told of as a damaged message.
  absl::Status Point(records::Moved::Body body) {
    if (body.entry().size() == 0) {
      if (stand_in_.end() <= batch_.header().position) {
        stand_in_ = batch_.Add(storage::ItemKind::kBody, storage::LostBody(storage::kGivenUp));
      }
      body.mutable_entry()->set_position(ToInteger(stand_in_.position));
      body.mutable_entry()->set_size(stand_in_.size);
    }
    body.set_numbered_in(body.entry().position());
    body.set_numbered_at_ms(now_ms_);
    *record_.mutable_moved()->add_bodies() = std::move(body);
    return record_.moved().bodies_size() < kBodiesPerMove ? absl::OkStatus() : Write();
  }

  absl::Status PauseAndClose(const std::string& by, const std::string& reason) {
    if (record_.has_moved()) ESCROW_RETURN_IF_ERROR(Write());
    record_.mutable_paused()->set_rewound(true);
    v1::Pause& pause = *record_.mutable_paused()->mutable_pause();
    pause.set_checks(true);
    pause.set_delivery(true);
    pause.set_by(by);
    pause.set_reason(reason);
    ESCROW_RETURN_IF_ERROR(Write());
    return log_->Seal();
  }

 private:
  Appender(std::unique_ptr<storage::CommitLog> log, std::int64_t now_ms)
      : log_(std::move(log)), now_ms_(now_ms) {
    BeginBatch();
  }

  void BeginBatch() {
    const storage::LogTail tail = log_->tail();
    batch_.Reset(tail.end, tail.epoch, tail.next_index);
    record_.Clear();
    record_.set_at_ms(now_ms_);
  }

  absl::Status Write() {
    batch_.Add(storage::ItemKind::kRecord, record_.SerializeAsString());
    ESCROW_RETURN_IF_ERROR(log_->Append(batch_, now_ms_));
    BeginBatch();
    return absl::OkStatus();
  }

  std::unique_ptr<storage::CommitLog> log_;
  std::int64_t now_ms_;
  storage::Batch batch_;
  records::Record record_;
  Extent stand_in_;
};

absl::Status PointAtStandIns(Appender& log, const RepairPlan& plan, std::uint32_t topic) {
  for (const auto& [first, end] : plan.lost.at(topic).ranges()) {
    for (std::uint64_t offset = first; offset < end; ++offset) {
      records::Moved::Body body;
      body.mutable_entry()->set_topic(topic);
      body.mutable_entry()->set_offset(offset);
      if (topic == kHalfTopicId && plan.lost_halves.contains(offset)) {
        *body.mutable_owner() = plan.lost_halves.at(offset);
      }
      ESCROW_RETURN_IF_ERROR(log.Point(std::move(body)));
    }
  }
  return absl::OkStatus();
}

absl::Status AppendAmends(const std::string& directory, const RepairPlan& plan,
                          const std::string& by) {
  ESCROW_ASSIGN_OR_RETURN(Appender log, Appender::Open(directory));
  if (plan.raises_floor) ESCROW_RETURN_IF_ERROR(log.RaiseFloor());
  for (const auto& [topic, offsets] : plan.lost) {
    ESCROW_RETURN_IF_ERROR(PointAtStandIns(log, plan, topic));
  }
  for (const auto& half : plan.found_halves) ESCROW_RETURN_IF_ERROR(log.Point(half));
  return log.PauseAndClose(by, "the log was repaired");
}

// Only the content goes, since the directory may be a link or a mount point.
absl::Status DiscardIndex(storage::FileSystem& files, const std::string& directory) {
  const auto names = files.List(directory);
  if (absl::IsNotFound(names.status())) return absl::OkStatus();
  ESCROW_RETURN_IF_ERROR(names.status());
  for (const std::string& name : *names) {
    ESCROW_RETURN_IF_ERROR(files.Remove(absl::StrCat(directory, "/", name)));
  }
  return files.SyncDirectory(directory);
}

}  // namespace

absl::StatusOr<std::string> Repair(storage::DataDirectory& directory, const LogAnalysis& found,
                                   const RepairPlan& plan, const std::string& by) {
  storage::FileSystem& files = storage::PosixFileSystem();
  const absl::Time now = absl::Now();
  std::string aside = absl::StrCat(
      directory.path(), absl::FormatTime("/removed-%Y%m%dT%H%M%E3SZ", now, absl::UTCTimeZone()));
  ESCROW_RETURN_IF_ERROR(BackUpTail(files, found.log, plan.end.position, aside));
  for (const auto& damage : plan.mends) ESCROW_RETURN_IF_ERROR(BackUpDamage(files, damage, aside));

  ESCROW_RETURN_IF_ERROR(directory.Begin(storage::OfflineOperation::kRepair));
  ESCROW_RETURN_IF_ERROR(DiscardIndex(files, directory.index_path()));
  for (const auto& damage : plan.mends) {
    ESCROW_RETURN_IF_ERROR(Patch(files, damage, absl::ToUnixMillis(now)));
  }
  ESCROW_RETURN_IF_ERROR(CutLog(files, found.log, plan.end));
  ESCROW_RETURN_IF_ERROR(AppendAmends(directory.log_path(), plan, by));
  ESCROW_RETURN_IF_ERROR(directory.Finish(storage::OfflineOperation::kRepair));
  return aside;
}

absl::Status EndCopy(const LogAnalysis& copy, const std::string& by, const std::string& reason) {
  ESCROW_RETURN_IF_ERROR(CutLog(storage::PosixFileSystem(), copy.log, copy.log.end));
  ESCROW_ASSIGN_OR_RETURN(Appender log, Appender::Open(copy.source.directory));
  return log.PauseAndClose(by, reason);
}

}  // namespace escrow::repair
