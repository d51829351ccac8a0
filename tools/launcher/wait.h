#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace escrow::launcher {

// Long enough for a sanitizer build on a busy machine. Only a failure waits this long.
inline constexpr std::chrono::seconds kPatience{60};

// Polls until `condition` holds, and says whether it did in time.
template <typename Condition>
[[nodiscard]] bool WaitUntil(
    Condition condition, std::chrono::milliseconds timeout = kPatience,
    std::chrono::milliseconds longest_pause = std::chrono::milliseconds(20)) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  std::chrono::milliseconds pause{1};
  while (!condition()) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
    pause = std::min(2 * pause, longest_pause);
  }
  return true;
}

}  // namespace escrow::launcher
