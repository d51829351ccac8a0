// How the transactions of one producer group are checked.
#pragma once

#include <string>

#include "broker/core/base/config.h"
#include "broker/core/state/state.h"

namespace escrow::core {

// The broker's check-back settings, with those of one producer group laid over them.
struct CheckPolicy {
  Millis after;
  Millis interval;
  Millis interval_max;
  Millis timeout;
  std::uint32_t max_checks = 0;
  bool roll_back_when_exhausted = false;
  bool paused = false;
  Millis rollback_grace;
};

CheckPolicy CheckPolicyOf(const State& state, const Config& config,
                          const std::string& producer_group);

}  // namespace escrow::core
