#include "tests/sim/model/queue_locks.h"

namespace escrow::sim {
namespace {

// As the API documents it.
constexpr Millis kLifeOfLock = 40s;

}  // namespace

void QueueLocks::OnAsked(const v1::LockQueuesRequest& request) {
  if (!request.unlock()) return;
  for (const std::uint32_t queue : request.queues())
    holders_[{request.topic(), queue}][request.client_id()].unlocks.OnAsked(world_, now_);
}

void QueueLocks::OnAnswered(const Execution& execution) {
  const v1::LockQueuesRequest& request = execution.command.lock_queues();
  for (const std::uint32_t queue : request.queues()) {
    holders_[{request.topic(), queue}][request.client_id()].unlocks.OnAnswered(execution.stamp,
                                                                               now_);
  }
}

// By the fastest clock that a leader may have.
bool QueueLocks::HasLasted(Millis travel) const {
  return (world_.clock_travel() - travel) * world_.scenario.fastest_clock < kLifeOfLock * 100;
}

void QueueLocks::OnLocked(const Execution& execution, const v1::LockQueuesResponse& response) {
  const v1::LockQueuesRequest& request = execution.command.lock_queues();
  if (!request.unlock() && response.queues().empty()) world_.Count("lock that another holds");
  for (const std::uint32_t queue : response.queues()) {
    auto& holders = holders_[{request.topic(), queue}];
    Holder& own = holders[request.client_id()];
    const bool still_holds = HasLasted(execution.travel) && !own.unlocks.MayFollow(execution.stamp);
    for (const auto& [client, other] : holders) {
      if (&other == &own || other.granted == kNotYet) continue;
      if (own.granted == kNotYet) world_.Count("lock that changed hands");
      // Of two that were asked for at once, either may have been first.
      const bool other_holds = HasLasted(other.travel) && !other.unlocks.MayFollow(other.asked);
      world_.Require(!other_holds || (other.granted > execution.stamp && !still_holds), client,
                     " and ", request.client_id(), " both hold queue ", queue, " of ",
                     request.topic());
    }
    if (execution.stamp < own.asked) continue;
    own.asked = execution.stamp;
    own.granted = now_;
    own.travel = execution.travel;
  }
}

}  // namespace escrow::sim
