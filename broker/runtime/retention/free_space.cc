#include "broker/runtime/retention/free_space.h"

#include <glog/logging.h>

#include <algorithm>

namespace escrow::runtime {
namespace {

constexpr core::Millis kBallastRetryDelay = std::chrono::minutes(1);
// The least has room for the largest request, which is admitted whole.
constexpr std::uint64_t kLeastReserve = 16 * kMiB;
constexpr std::uint64_t kMostReserve = kGiB;
constexpr std::uint64_t kMostDividedReserve = 32 * kMiB;

}  // namespace

std::uint64_t FreeSpace::BaseFor(std::uint64_t disk) const {
  return chosen_reserve_ > 0 ? chosen_reserve_ : std::clamp(disk / 10, kLeastReserve, kMostReserve);
}

std::uint64_t FreeSpace::PartOfBase(std::uint64_t parts) const {
  return std::min(base_, kMostDividedReserve) / parts;
}

bool FreeSpace::Measure(std::uint64_t log_bytes, std::uint64_t unwritten, core::Deadline now) {
  if (!AskFileSystem()) return false;
  const std::uint64_t free = bytes() - std::min(bytes(), unwritten);
  base_ = BaseFor(free + log_bytes);
  const std::uint64_t held = ballast_.value_or(0);
  std::uint64_t wanted = held;
  if (free < held + PartOfBase(4)) {
    wanted = 0;
  } else if (held == 0 && free >= PartOfBase(1) && now >= next_ballast_) {
    wanted = PartOfBase(2);
  }
  if (ballast_ == wanted) return true;
  const absl::Status status = files_->SetBallast(directory_, wanted);
  ballast_ = status.ok() ? wanted : 0;
  if (!status.ok()) {
    LOG(WARNING) << status.message();
    next_ballast_ = now + kBallastRetryDelay;
  }
  AskFileSystem();
  return true;
}

bool FreeSpace::AskFileSystem() {
  const absl::StatusOr<std::uint64_t> free = files_->FreeBytes(directory_);
  if (free.ok()) {
    without_ballast_ = *free;
  } else {
    LOG_EVERY_T(ERROR, 60) << free.status().message();
  }
  return free.ok();
}

}  // namespace escrow::runtime
