#include "broker/runtime/index_writer.h"

namespace escrow::runtime {
namespace {

constexpr std::size_t kEntriesPerLayer = 128 << 10;

}  // namespace

void IndexWriter::Step(const GroupCommit& log, LogPosition checkpoint, core::Deadline now) {
  if (!layer_ && log.written() > stored_.covered) {
    if (due_ == core::kNever) due_ = now + period_;
    hurry_ |= now >= due_ || index_.unfrozen_entries() >= kEntriesPerLayer;
    // From here on the end of a write calls us, not the clock.
    if (hurry_) due_ = core::kNever;
    // A layer has to end where a batch does.
    if (hurry_ && log.open_bytes() == 0) {
      layer_ = index_.Freeze({stored_.log_id, log.written(), checkpoint});
      hurry_ = false;
    }
  }
  if (!layer_ || is_writing_ || log.committed() < layer_->mark.covered) return;
  is_writing_ = true;
  executor_.Submit({.lane = Lane::kIndex,
                    .work = [this] { write_result_ = store_.Write(layer_->Encode()); },
                    .then =
                        [this] {
                          failure_ = write_result_;
                          if (!failure_.ok()) return;
                          stored_ = layer_->mark;
                          index_.Thaw();
                          layer_.reset();
                          is_writing_ = false;
                        }});
}

}  // namespace escrow::runtime
