// Finds the expired messages that no pull comes upon, so that they stop holding their ordering keys
// and the log.
//
// It reads the index a page at a time: once for the messages that a group is still owed a second
// after their release, and again whenever one of that page is due. So it costs nothing on a topic
// without times of expiry, and next to nothing for a group that keeps up.
#pragma once

#include <cstdint>
#include <optional>

#include "broker/core/queues/offsets.h"
#include "broker/core/writer.h"

namespace escrow::core {

class ExpirySweep {
 public:
  ExpirySweep(const State& state, Writer& writer, History& history, const Config& config,
              const Moment& now, Timers& timers, QueueOffsets& queue_offsets)
      : state_(state),
        writer_(writer),
        history_(history),
        config_(config),
        now_(now),
        timers_(timers.delivery),
        queue_offsets_(queue_offsets) {}

  // A bounded part of what is due.
  void Tick();
  Deadline NextDeadline() const;

 private:
  // Takes the subscription's next page that is due. If there is none, it sets its next sweep.
  std::optional<std::uint64_t> TakePage(const Subscription& subscription);
  // Gives the time of the wall clock at which the page has to be swept again, if ever.
  std::optional<std::int64_t> Sweep(const Subscription& subscription, std::uint64_t page);
  bool IsWithConsumer(const Subscription& subscription, std::uint64_t offset) const;

  const State& state_;
  Writer& writer_;
  History& history_;
  const Config& config_;
  const Moment& now_;
  DeliveryTimers& timers_;
  QueueOffsets& queue_offsets_;
};

}  // namespace escrow::core
