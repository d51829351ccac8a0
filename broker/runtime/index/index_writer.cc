#include "broker/runtime/index/index_writer.h"

#include <glog/logging.h>

namespace escrow::runtime {
namespace {

constexpr std::size_t kEntriesPerLayer = 128 << 10;

}  // namespace

void IndexWriter::Step(const GroupCommit& log, LogPosition checkpoint, core::Deadline now) {
  if (!layer_ && log.written() > stored_.covered) {
    if (due_ == core::kNever) due_ = now + period_;
    flush_soon_ |= now >= due_ || index_.unfrozen_entries() >= kEntriesPerLayer;
    // From here on the end of a write calls us, not the clock.
    if (flush_soon_) due_ = core::kNever;
    // A layer has to end where a batch does.
    if (flush_soon_ && log.open_bytes() == 0) {
      layer_ = index_.Freeze({stored_.log_id, log.written(), checkpoint});
      flush_soon_ = false;
    }
  }
  if (!layer_ || is_writing_ || log.committed() < layer_->mark.covered) return;
  if (retry_at_ != core::kNever && now < retry_at_) return;
  retry_at_ = core::kNever;
  is_writing_ = true;
  executor_.Submit({.lane = Lane::kIndex,
                    .work = [this] { write_result_ = store_.Write(layer_->Encode()); },
                    .then = [this, now] { OnWritten(now); }});
}

void IndexWriter::OnWritten(core::Deadline began) {
  last_result_ = write_result_;
  if (lacks_room()) {
    LOG_EVERY_T(WARNING, 60) << "Keeping new entries in memory for " << last_result_.message();
    retry_at_ = began + kRetryDelayWithoutRoom;
    is_writing_ = false;
    return;
  }
  failure_ = last_result_;
  if (!failure_.ok()) return;
  stored_ = layer_->mark;
  index_.Thaw();
  layer_.reset();
  is_writing_ = false;
}

}  // namespace escrow::runtime
