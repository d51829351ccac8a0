#include "broker/runtime/checkpointer.h"

#include <algorithm>

namespace escrow::runtime {
namespace {

// Regular checkpoints take at most one part in this many of the log.
constexpr std::uint64_t kLogPerCheckpointByte = 5;
// A large part is followed by a rest, or every round trip of a client would wait for several.
constexpr std::uint64_t kBytesPerMilliOfRest = 8 * kKiB;
constexpr core::Millis kLongestRest(20);

}  // namespace

void Checkpointer::Step(bool may_begin, bool disk_is_short, core::Deadline now) {
  if (log_.is_writing() || (under_way_ && now < next_part_)) return;
  if (!under_way_) {
    const std::uint64_t period = std::max(least_log_, bytes_ * kLogPerCheckpointByte);
    const bool is_due =
        last_ < needed_from_ || (!disk_is_short && log_.written() - last_ >= period);
    if (!may_begin || !is_due) return;
    under_way_.emplace(log_.open_position());
    bytes_ = 0;
  }
  const LogPosition before = log_.written();
  core_.Continue(*under_way_);
  const std::uint64_t part = log_.written() - before;
  bytes_ += part;
  next_part_ = now + std::min(core::Millis(part / kBytesPerMilliOfRest), kLongestRest);
  if (!under_way_->done()) return;
  last_ = under_way_->position();
  under_way_.reset();
}

}  // namespace escrow::runtime
