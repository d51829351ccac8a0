// The filters that a group has recently used on a topic. A message that one of them wants is not
// skipped.
//
// A filter ages only while the group pulls without it. So no outage, of the group or of the broker,
// lets the first consumer that returns skip the messages of the others.
#pragma once

#include <optional>

#include "broker/core/base/config.h"
#include "broker/core/writer.h"

namespace escrow::core {

class RecentFilters {
 public:
  RecentFilters(const State& state, Writer& writer, const Config& config, const Moment& now,
                Timers& timers)
      : state_(state), writer_(writer), config_(config), now_(now), timers_(timers) {}

  // A pull with this filter, in its standard spelling, may wait for so long.
  void NoteFilterUse(const Subscription& subscription, const v1::Filter& filter, Millis wait);

 private:
  // Gives its rank.
  std::size_t Remember(const Subscription& subscription, const v1::Filter& filter);
  // Those that have not been used since `since` grow older by `elapsed`, and the others young
  // again.
  void Age(const Subscription& subscription, Deadline since, Millis elapsed);

  const State& state_;
  Writer& writer_;
  const Config& config_;
  const Moment& now_;
  Timers& timers_;
};

// Its rank among those of the subscription.
std::optional<std::size_t> FindFilter(const Subscription& subscription, const v1::Filter& filter);
// For tags, SQL or a selector as an operator types them.
std::optional<std::size_t> FindFilter(const Subscription& subscription, const std::string& typed);
// Those whose messages a pull may not skip. Without a rank of its own, it may skip nothing.
std::vector<v1::Filter> OtherFilters(const Subscription& subscription,
                                     std::optional<std::size_t> own);

}  // namespace escrow::core
