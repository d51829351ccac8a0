// The limits that all waiting pulls share, whether they take leases or read by queue.
#pragma once

#include <cstddef>

#include "broker/core/base/config.h"
#include "broker/core/base/refusal.h"

namespace escrow::core {

class PullBudget {
 public:
  explicit PullBudget(const Config& config) : config_(config) {}

  // Whether one more pull may wait, which takes `bytes`, of which `filter_bytes` are its filter's.
  Refusal CheckRoom(std::size_t bytes, std::size_t filter_bytes) const {
    if (pulls_ >= config_.max_waiting_pulls) {
      return Refuse(v1::Error::LIMIT_REACHED, "the broker is at its limit of ",
                    config_.max_waiting_pulls, " waiting pulls; pull from fewer places at once");
    }
    // Those with long filters may fill only half, so that they cannot keep others from waiting.
    const std::size_t room = config_.max_waiting_pull_bytes / (filter_bytes > 4 * kKiB ? 2 : 1);
    if (bytes_ + bytes <= room) return kAccepted;
    return Refuse(v1::Error::LIMIT_REACHED, "waiting pulls have used up their ",
                  FormatByteSize(room),
                  " of memory; use fewer pulls or shorter filters, or raise --request-memory");
  }
  void Add(std::size_t bytes) {
    ++pulls_;
    bytes_ += bytes;
  }
  void Remove(std::size_t bytes) {
    --pulls_;
    bytes_ -= bytes;
  }
  void Resize(std::size_t from, std::size_t to) { bytes_ = bytes_ - from + to; }
  bool is_overdrawn() const { return bytes_ > config_.max_waiting_pull_bytes; }

  bool may_start_job() const { return filter_jobs_ < config_.max_filter_jobs; }
  void OnJobStarted() { ++filter_jobs_; }
  void OnJobEnded() { --filter_jobs_; }

 private:
  const Config& config_;
  std::size_t pulls_ = 0;
  std::size_t bytes_ = 0;
  std::size_t filter_jobs_ = 0;
};

}  // namespace escrow::core
