// The rules for the offsets and locks of a group that reads by queue: an offset never goes back,
// and a queue has one holder at a time.
#pragma once

#include "broker/core/delivery/recent_filters.h"
#include "broker/core/delivery/subscribe.h"
#include "broker/core/queues/views.h"

namespace escrow::core {

class QueueOffsets {
 public:
  QueueOffsets(const State& state, Writer& writer, History& history, const Config& config,
               const Moment& now, Timers& timers, Subscriber& subscriber,
               RecentFilters& recent_filters, QueueViews& views)
      : state_(state),
        writer_(writer),
        history_(history),
        config_(config),
        now_(now),
        timers_(timers),
        subscriber_(subscriber),
        recent_filters_(recent_filters),
        views_(views) {}

  Refusal Commit(const v1::QueueOffsetsRequest& request, Call& call);
  Refusal Lock(const v1::LockQueuesRequest& request, Call& call);
  Refusal GetQueues(const v1::GetQueuesRequest& request, Call& call);

  // After a seek, whether a pull from this offset takes it up. The queue's commits then count
  // again.
  bool TryResume(const Subscription& subscription, std::uint32_t queue, std::uint64_t offset);
  // Consumers keep offsets of the topic from now on, so a successor of its name has to go on from
  // its end.
  void NoteReadByQueue(const Topic& topic);
  // A pull has passed over these, in rising order. Each counts once, however often that happens.
  void CountSkipped(const Subscription& subscription, std::uint32_t queue, const Filter& filter,
                    std::span<const std::uint64_t> offsets);
  // A pull has passed over these, which the group was still owed. The sweep counts what this
  // cannot.
  void CountExpired(const Subscription& subscription, std::vector<TopicEntry> entries);
  // Moves the group past some of what it had committed behind messages that have expired since.
  // Gives whether it has moved.
  bool CatchUp(const Subscription& subscription);

 private:
  // Moves the record's `next_offset` past what is finished, given the offset of each queue.
  Refusal Advance(const Subscription& subscription, std::span<const std::uint64_t> offsets,
                  records::QueuesChanged& changed);

  const State& state_;
  Writer& writer_;
  History& history_;
  const Config& config_;
  const Moment& now_;
  Timers& timers_;
  Subscriber& subscriber_;
  RecentFilters& recent_filters_;
  QueueViews& views_;
};

}  // namespace escrow::core
