#include "broker/runtime/disk_gauge.h"

#include <glog/logging.h>

#include <algorithm>

namespace escrow::runtime {
namespace {

constexpr core::Millis kMeasurementPeriod(50);
// The least has room for the largest request, which is admitted whole.
constexpr std::uint64_t kLeastReserve = 16 * kMiB;
constexpr std::uint64_t kMostReserve = kGiB;

}  // namespace

void DiskGauge::Refresh(core::Deadline now) {
  if (now < next_measurement_) return;
  next_measurement_ = now + kMeasurementPeriod;
  const absl::StatusOr<std::uint64_t> free = files_.FreeBytes(directory_);
  if (!free.ok()) {
    LOG_EVERY_T(ERROR, 60) << free.status().message();
    return;
  }
  free_ = *free;
  measured_at_ = commits_.durable();
  reserve_ = chosen_reserve_ > 0 ? chosen_reserve_
                                 : std::clamp((free_ + (measured_at_ - log_.start())) / 10,
                                              kLeastReserve, kMostReserve);
}

}  // namespace escrow::runtime
