// Why a message that a group is owed has not been acknowledged yet.
#pragma once

#include <cstdint>

#include "broker/core/admin/backlogs.h"
#include "broker/core/trace/lookups.h"

namespace escrow::core {

v1::Fate MakeFate(v1::Fate::State state, std::string why, std::int64_t at_ms = 0);

class OwedMessages {
 public:
  OwedMessages(const State& state, const Config& config, const Moment& now, const Timers& timers,
               const ConsumerLiveness& consumers, const Backlogs& backlogs)
      : state_(state),
        config_(config),
        now_(now),
        timers_(timers),
        consumers_(consumers),
        backlogs_(backlogs) {}

  // `offset` is as the subscription knows the message, which may be redriven.
  v1::Fate Explain(const Subscription& subscription, std::uint64_t offset, const TopicEntry& entry,
                   Lookups& lookups) const;

 private:
  v1::Fate ExplainLeased(const Lease& lease, const LeaseTimer& timer) const;
  v1::Fate ExplainFailed(const Subscription& subscription, std::uint64_t offset,
                         Lookups& lookups) const;
  // What keeps the whole group from getting on, as the end of a sentence. Empty if nothing does.
  std::string DescribeObstacle(const Subscription& subscription) const;
  // Likewise, the limit that keeps its pulls from reaching new messages.
  std::string DescribeLimit(const Subscription& subscription) const;

  const State& state_;
  const Config& config_;
  const Moment& now_;
  const Timers& timers_;
  const ConsumerLiveness& consumers_;
  const Backlogs& backlogs_;
};

}  // namespace escrow::core
