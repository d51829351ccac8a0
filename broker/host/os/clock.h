// The only place where the broker reads a clock.
#pragma once

#include <chrono>

#include "broker/core/base/time.h"

namespace escrow::host {

inline core::Moment Now() {
  using std::chrono::floor;
  return {floor<core::Millis>(std::chrono::system_clock::now()).time_since_epoch().count(),
          floor<core::Millis>(std::chrono::steady_clock::now())};
}

}  // namespace escrow::host
