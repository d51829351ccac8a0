#include "broker/runtime/retention/disk_gauge.h"

#include <algorithm>

namespace escrow::runtime {
namespace {

constexpr core::Millis kMeasurementPeriod(50);
constexpr std::uint64_t kMeasurementsPerReserve = 32;
// So that counting the backlog takes about a hundredth of the time at most.
constexpr std::size_t kSubscriptionsPerMilliOfRest = 100;
// Space comes back a segment at a time, so a small disk gets small segments.
constexpr std::uint64_t kLeastSegmentsPerDisk = 32;
constexpr std::uint64_t kLeastFittedSegment = kMiB;

}  // namespace

void DiskGauge::Refresh(core::Deadline now) {
  const LogPosition written = parts_.commits.written();
  if (now < next_measurement_ && written < next_measurement_in_) return;
  next_measurement_ = now + kMeasurementPeriod;
  const std::uint64_t log_bytes = written - parts_.log.start();
  if (!space_.Measure(log_bytes, written - parts_.commits.durable(), now)) return;
  measured_at_ = parts_.commits.durable();
  next_measurement_in_ = written + space_.PartOfBase(kMeasurementsPerReserve);

  const std::uint64_t disk = free_bytes() + log_bytes;
  parts_.log.LimitSegmentSize(std::max(disk / kLeastSegmentsPerDisk, kLeastFittedSegment));
  for_index_ = parts_.store.RoomToWrite(parts_.index.unwritten_bytes());
  if (is_reserve_fixed_ || now < next_count_) return;
  // With this much written behind a backlog, retention can write the backlog forward and free it.
  for_backlog_ = std::min(core::BytesToDrain(parts_.state), 2 * log_bytes);
  next_count_ =
      now + core::Millis(parts_.state.subscriptions.by_key().size() / kSubscriptionsPerMilliOfRest);
}

std::uint64_t DiskGauge::base_reserve() const {
  if (!follower_) return space_.base_reserve();
  return std::min(space_.base_reserve(), space_.BaseFor(follower_->room_until - follower_->start));
}

std::uint64_t DiskGauge::own_free_bytes() const {
  return space_.bytes() - std::min(space_.bytes(), parts_.commits.written() - measured_at_);
}

std::uint64_t DiskGauge::follower_free_bytes() const {
  if (!follower_) return UINT64_MAX;
  return follower_->room_until - std::min(follower_->room_until, parts_.commits.written());
}

std::uint64_t DiskGauge::FreeBytesAfterDeleting(LogPosition floor) const {
  const std::uint64_t own = own_free_bytes() + (floor - parts_.log.start());
  if (!follower_) return own;
  return std::min(own, follower_free_bytes() + (floor - std::min(floor, follower_->start)));
}

// A follower whose reserve is gone stops no ack or decision: it falls behind, and is dropped.
core::DiskRoom DiskGauge::room() const {
  if (free_bytes() >= reserve() - (base_reserve() / 2)) return core::DiskRoom::kEnough;
  const std::uint64_t free = own_free_bytes();
  if (free >= space_.last_bytes()) return core::DiskRoom::kScarce;
  return free >= space_.least_bytes() ? core::DiskRoom::kOnlyToFreeSpace : core::DiskRoom::kNone;
}

bool DiskGauge::has_room_for_checkpoint() const {
  return own_free_bytes() >= core::BytesOfCheckpoint(parts_.state) + space_.least_bytes();
}

std::uint64_t DiskGauge::room_for_moves() const {
  const std::uint64_t margin = space_.PartOfBase(4) + core::BytesOfCheckpoint(parts_.state);
  return free_bytes() - std::min(free_bytes(), margin);
}

}  // namespace escrow::runtime
