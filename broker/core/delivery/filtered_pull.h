// Serves a pull that has a filter: has the filter tried on messages, off the core's thread, and
// remembers how far it has come.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "broker/core/delivery/dispatch.h"
#include "broker/core/sessions.h"

namespace escrow::core {

// What is known for one pull.
struct PullFilter {
  // What is known holds only while these stay the same.
  struct Terms {
    std::uint64_t filters_version = 0;
    // As in Selection.
    std::optional<std::size_t> skips_as;

    bool operator==(const Terms&) const = default;
  };

  // Null if the pull takes everything.
  std::shared_ptr<const Filter> filter;
  Filter::Id id;

  Terms terms;
  FilterResults results;
  // As in Selection.
  absl::flat_hash_set<std::uint64_t> unwanted_followers;
  // Of the filter job that is under way, or was last.
  bool is_filtering = false;
  Terms tried_terms;
  std::vector<std::uint64_t> tried;
  std::uint64_t tried_until = 0;
  std::uint32_t job_size = 0;
};

class FilteredPulls {
 public:
  FilteredPulls(const State& state, Journal& journal, Dispatcher& dispatcher)
      : state_(state), journal_(journal), dispatcher_(dispatcher) {}

  // As Dispatcher::Dispatch().
  Refusal Serve(const Subscription& subscription, const v1::PullRequest& pull, PullFilter& known,
                Call& call, bool& has_more);
  // For a pull without a filter it tries nothing, and only lets other work go first.
  Refusal Start(std::uint64_t ticket, const Subscription& subscription, const v1::PullRequest& pull,
                PullFilter& known);
  static void Finish(PullFilter& known, const std::vector<WantedBy>& wanted);

 private:
  PullFilter::Terms TermsOf(const Subscription& subscription, const v1::PullRequest& pull,
                            const Filter& filter) const;
  FilterCursor& CursorOf(const Subscription& subscription, const Filter::Id& filter,
                         const PullFilter::Terms& terms);

  const State& state_;
  Journal& journal_;
  Dispatcher& dispatcher_;

  // A cache, by subscription, filter and whether it may skip.
  std::map<std::tuple<SubscriptionId, Filter::Id, bool>, std::pair<PullFilter::Terms, FilterCursor>>
      cursors_;
};

}  // namespace escrow::core
