// SIGTERM and SIGINT.
#pragma once

#include <functional>

namespace escrow::host {

// Call this before any thread is started.
void WatchStopSignals();

// While one of these lives, the first signal calls `on_stop` on another thread. Any other signal
// ends the process at once, which the log is always safe against.
class StopHandler {
 public:
  explicit StopHandler(std::function<void()> on_stop);
  StopHandler(const StopHandler&) = delete;
  StopHandler& operator=(const StopHandler&) = delete;
  ~StopHandler();
};

}  // namespace escrow::host
