#include "broker/core/state/audit_trail.h"

#include <algorithm>

#include "broker/core/base/config.h"

namespace escrow::core {
namespace {

constexpr Millis kLongestPauseInBulk = std::chrono::minutes(1);

// Or one bulk command would push all else out of the trail.
bool Continues(const v1::AuditEntry& last, const v1::AuditEntry& next, std::int64_t at_ms) {
  return std::chrono::abs(Millis(at_ms - last.last_at_ms())) <= kLongestPauseInBulk &&
         last.by() == next.by() && last.access_key() == next.access_key() &&
         last.action() == next.action() && last.detail() == next.detail() &&
         last.reason() == next.reason();
}

}  // namespace

void AuditTrail::Add(v1::AuditEntry action, std::int64_t at_ms) {
  const std::uint64_t count = std::max<std::uint64_t>(action.count(), 1);
  if (entries_.empty() || !Continues(entries_.back(), action, at_ms)) {
    action.set_number(entries_.empty() ? 1 : entries_.back().number() + 1);
    action.set_at_ms(at_ms);
    action.clear_count();
    entries_.push_back(std::move(action));
    if (entries_.size() > limits::kAuditEntries) entries_.pop_front();
  } else {
    for (const std::string& target : action.targets()) {
      if (entries_.back().targets_size() < limits::kAuditTargets)
        entries_.back().add_targets(target);
    }
  }
  entries_.back().set_count(entries_.back().count() + count);
  entries_.back().set_last_at_ms(at_ms);
}

}  // namespace escrow::core
