// The bound on a producer's unanswered sends and prepares.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>

#include "absl/status/status.h"
#include "sdk-common/src/session/request.h"

namespace escrow::sdk {

// Thread-safe. Callers that wait are served in turn, so small requests cannot starve a large one.
class SendBuffer {
 public:
  SendBuffer(std::size_t max_requests, std::size_t max_bytes)
      : max_requests_(max_requests), max_bytes_(max_bytes) {}

  // Takes room for one request, now or never.
  absl::Status TryReserve(std::size_t bytes);
  absl::Status Reserve(std::size_t bytes, Clock::time_point deadline);
  void Release(std::size_t bytes);

  // Refuses whoever waits, and whoever comes later.
  void Close();

 private:
  bool HasRoom(std::size_t bytes) const;
  absl::Status Admit(std::size_t bytes, bool may_enter);
  void WakeNextInLine();

  const std::size_t max_requests_;
  const std::size_t max_bytes_;

  std::mutex mutex_;
  std::size_t requests_ = 0;
  std::size_t bytes_ = 0;
  std::deque<std::condition_variable*> line_;
  bool closed_ = false;
};

}  // namespace escrow::sdk
