#include "producer-sdk/src/check_router.h"

namespace escrow::sdk {

bool CheckRouter::AddGuard(const std::string& database_id, CheckCallback answer) {
  const std::lock_guard lock(mutex_);
  return guards_.emplace(database_id, std::move(answer)).second;
}

void CheckRouter::RemoveGuard(const std::string& database_id) {
  const std::lock_guard lock(mutex_);
  guards_.erase(database_id);
}

bool CheckRouter::CanAnswer() const {
  const std::lock_guard lock(mutex_);
  return on_check_ || !guards_.empty();
}

Verdict CheckRouter::Answer(const Check& check) const {
  if (check.database_id.empty()) {
    return on_check_ ? on_check_(check)
                     : Unknown("it was not sent through a guard, and the producer has no on_check");
  }
  // Never `on_check`, which would find no trace of the work and roll it back.
  std::unique_lock lock(mutex_);
  const auto guard = guards_.find(check.database_id);
  if (guard == guards_.end()) {
    return Unknown("wrong database: the producer has no guard on " + check.database_id);
  }
  const CheckCallback answer = guard->second;
  lock.unlock();
  return answer(check);
}

}  // namespace escrow::sdk
