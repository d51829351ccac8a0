#include "broker/core/transactions/check_policy.h"

#include <algorithm>

namespace escrow::core {

CheckPolicy CheckPolicyOf(const State& state, const Config& config,
                          const std::string& producer_group) {
  CheckPolicy policy{config.check_after,
                     config.check_interval,
                     config.check_interval_max,
                     config.check_timeout,
                     config.max_checks,
                     config.roll_back_when_exhausted,
                     state.paused.pause().checks(),
                     config.rollback_grace};
  const auto found = state.check_settings.find(producer_group);
  if (found == state.check_settings.end()) return policy;
  const v1::CheckSettings& own = found->second;
  if (own.has_check_after_ms()) policy.after = Millis(own.check_after_ms());
  if (own.has_check_interval_ms()) policy.interval = Millis(own.check_interval_ms());
  // Of the two intervals, the one that the group has set moves the other out of its way.
  policy.interval_max = own.has_check_interval_max_ms()
                            ? Millis(own.check_interval_max_ms())
                            : std::max(policy.interval_max, policy.interval);
  policy.interval = std::min(policy.interval, policy.interval_max);
  if (own.has_check_timeout_ms()) policy.timeout = Millis(own.check_timeout_ms());
  if (own.has_max_checks()) policy.max_checks = own.max_checks();
  if (own.has_roll_back_when_exhausted())
    policy.roll_back_when_exhausted = own.roll_back_when_exhausted();
  if (own.has_rollback_grace_ms()) policy.rollback_grace = Millis(own.rollback_grace_ms());
  policy.paused |= own.paused();
  return policy;
}

}  // namespace escrow::core
