// The rules for what one pull gets. A suspect goes by itself. Otherwise it is first what is due
// again, then what others have passed over, then what is new, and of each ordering key one message
// at a time, unless the caller holds the one before.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "broker/core/delivery/read.h"
#include "broker/core/delivery/retries.h"
#include "broker/core/sessions.h"
#include "broker/core/writer.h"

namespace escrow::core {

// Who has been found to want which messages.
struct FilterResults {
  absl::flat_hash_map<std::uint64_t, WantedBy> by_offset;
  // Of those that were new, nothing is known from here on.
  std::uint64_t until = 0;
};

// A filter has no business with what lies before these, so no message is tried on it twice.
struct FilterCursor {
  std::uint64_t suspects = 0;
  std::uint64_t available = 0;
  std::uint64_t passed = 0;
};

// What a pull with a filter goes by.
struct Selection {
  const FilterResults& results;
  FilterCursor& cursor;
  // The filter's rank in the subscription. Set if the results can say that nobody wants a message.
  std::optional<std::size_t> skips_as;
  // Of the pull's followers, those that its filter does not match.
  absl::flat_hash_set<std::uint64_t>& unwanted_followers;
};

class Dispatcher {
 public:
  Dispatcher(const State& state, Writer& writer, History& history, const Config& config,
             const Moment& now, const Pressure& pressure, Timers& timers, Retries& retries)
      : state_(state),
        writer_(writer),
        history_(history),
        config_(config),
        now_(now),
        pressure_(pressure),
        timers_(timers),
        retries_(retries) {}

  // Leases what the pull can have now into the call's reply. `selection` is null without a filter.
  // `has_more` tells whether there are messages that it has not been able to judge yet.
  Refusal Dispatch(const Subscription& subscription, const v1::PullRequest& pull,
                   const Selection* selection, Call& call, bool& has_more);

  // The messages that wait right behind those that the pull's caller holds.
  std::vector<std::uint64_t> ListFollowers(const Subscription& subscription,
                                           const v1::PullRequest& pull);
  // The messages that a filter has to be tried on next. `until` is as in FilterResults.
  Refusal ListCandidates(const Subscription& subscription, std::vector<std::uint64_t> followers,
                         const FilterCursor& cursor, ReplyBudget budget,
                         std::vector<OwedEntry>& candidates, std::uint64_t& until);

 private:
  class Batch;

  const State& state_;
  Writer& writer_;
  History& history_;
  const Config& config_;
  const Moment& now_;
  const Pressure& pressure_;
  Timers& timers_;
  Retries& retries_;
};

// Whether the subscription may have another message wait for its key or for a filter.
bool HasRoomToWait(const State& state, const Config& config, const Subscription& subscription);
// Whether it may have another unacknowledged delivery.
bool HasRoomToLease(const State& state, const Config& config, const Subscription& subscription);

inline std::uint32_t LeaseOrDefault(std::uint32_t lease_ms) {
  return lease_ms > 0 ? lease_ms : ToMillis(limits::kDefaultLease);
}

}  // namespace escrow::core
