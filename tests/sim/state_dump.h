// A broker's state as text, to compare two that came about in different ways.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "broker/core/apply/apply.h"
#include "broker/core/apply/checkpoint.h"

namespace escrow::sim {

// What a checkpoint would save, and the counts that it leaves out. With `now`, also how long each
// wait has left.
inline std::string DumpState(const core::StateMachine& machine,
                             std::optional<core::Moment> now = std::nullopt) {
  const auto& [state, timers] = machine;
  std::string dump;
  for (core::Checkpoint checkpoint({}); !checkpoint.done();) {
    v1::records::Record record;
    checkpoint.Next(state, timers, now.value_or(core::Moment{.steady = core::kNever}), record);
    dump += now ? record.DebugString() : record.SerializeAsString();
  }
  const auto left = [&](core::Deadline end) { return now ? now->MillisUntil(end) : 0; };
  absl::StrAppend(&dump, "operations ", state.transactions.total_operations(), " unacked ",
                  state.subscriptions.total_unacked(), " instances ", state.instances.size(), "\n");
  for (const auto& [name, topic] : state.topics.by_name())
    absl::StrAppend(&dump, name, " pending ", topic->pending_halves, " held ", topic->held, "\n");
  for (const auto& [id, producer] : state.producers) {
    absl::StrAppend(&dump, "undecided ", producer.undecided, " idle from ",
                    left(timers.producers.at(id).last_active + core::Millis(1)), "\n");
  }
  for (const auto& [key, subscription] : state.subscriptions.by_key()) {
    const core::SubscriptionTimers& own = timers.delivery.Of(*subscription);
    absl::StrAppend(&dump, key, " lag ", subscription->lag(), " timers ", own.leases.size(), "\n");
    if (!now) continue;
    absl::StrAppend(&dump, "alarm ", left(timers.delivery.alarms().Get(subscription->id)), "\n");
    for (const auto& [until, offset] : own.by_deadline) {
      if (subscription->leases.at(offset).phase != core::Lease::Phase::kLeased) continue;
      absl::StrAppend(&dump, "lease ", offset, " ",
                      left(timers.delivery.EndOf(own.leases.at(offset))), "\n");
    }
    for (const auto& [queue, until] : own.locked_until)
      absl::StrAppend(&dump, "lock ", queue, " ", left(until), "\n");
  }
  return dump;
}

}  // namespace escrow::sim
