// For how long each consumer group has been owed its oldest message, and whether anyone comes for
// it.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "broker/core/delivery/consumers.h"
#include "broker/core/delivery/long_poll.h"
#include "broker/core/queues/pulls.h"

namespace escrow::core {

class Backlogs {
 public:
  Backlogs(const State& state, History& history, const Moment& now, const Timers& timers,
           const ConsumerLiveness& consumers, const LongPolls& polls, const QueuePulls& queue_pulls)
      : state_(state),
        history_(history),
        now_(now),
        timers_(timers),
        consumers_(consumers),
        polls_(polls),
        queue_pulls_(queue_pulls) {}

  // As v1::GroupInfo::oldest_unacked_at_ms. It asks the index only if the oldest message is another
  // than last time, and `lookups_left` allows it. Else it gives 0.
  std::int64_t OwedSince(const Subscription& subscription, std::size_t& lookups_left);
  std::int64_t OwedSince(const Subscription& subscription) {
    std::size_t lookups_left = 1;
    return OwedSince(subscription, lookups_left);
  }

  // Whether a consumer holds a message of it, waits for one, or has just been here.
  bool HasConsumer(const Subscription& subscription) const;
  // Whether one has been here since the broker began to serve.
  bool HasHadConsumer(const Subscription& subscription) const;

 private:
  // When a message became owed, by the clock of the record at `position`.
  struct Arrival {
    LogPosition position{};
    std::int64_t at_ms = 0;
  };
  struct Oldest {
    // The first owed offset, and the first redriven one.
    std::pair<std::uint64_t, std::uint64_t> offsets;
    Arrival arrival;
  };

  Arrival FindRelease(const Topic& topic, std::uint64_t from);
  Arrival FindRedrive(std::uint64_t offset);

  const State& state_;
  History& history_;
  const Moment& now_;
  const Timers& timers_;
  const ConsumerLiveness& consumers_;
  const LongPolls& polls_;
  const QueuePulls& queue_pulls_;
  absl::flat_hash_map<SubscriptionId, Oldest> oldest_;
};

}  // namespace escrow::core
