#include "broker/core/delivery/filtered_pull.h"

#include <algorithm>

#include "broker/core/delivery/recent_filters.h"

namespace escrow::core {
namespace {

// A filter job that finds nothing is followed by one this many times its size.
constexpr std::uint32_t kJobGrowth = 4;
// Beyond these, all filters look through what waits again.
constexpr std::size_t kCursors = 1 << 18;

}  // namespace

Refusal FilteredPulls::Serve(const Subscription& subscription, const v1::PullRequest& pull,
                             PullFilter& known, Call& call, bool& has_more) {
  if (!known.filter) return dispatcher_.Dispatch(subscription, pull, nullptr, call, has_more);
  const PullFilter::Terms terms = TermsOf(subscription, pull, *known.filter);
  if (std::exchange(known.terms, terms) != terms) known.results = {};
  const Selection selection{known.results, CursorOf(subscription, known.id, terms), terms.skips_as,
                            known.unwanted_followers};
  return dispatcher_.Dispatch(subscription, pull, &selection, call, has_more);
}

Refusal FilteredPulls::Start(std::uint64_t ticket, const Subscription& subscription,
                             const v1::PullRequest& pull, PullFilter& known) {
  FilterJob job{.ticket = ticket, .filter = known.filter};
  if (known.filter) {
    known.tried_terms = TermsOf(subscription, pull, *known.filter);
    known.job_size = std::clamp(std::max(known.job_size * kJobGrowth, pull.max_messages()),
                                limits::kDefaultPullMessages, limits::kPullMessages);
    std::vector<std::uint64_t> followers = dispatcher_.ListFollowers(subscription, pull);
    std::erase_if(followers,
                  [&](std::uint64_t offset) { return known.unwanted_followers.contains(offset); });
    std::vector<OwedEntry> candidates;
    ESCROW_RETURN_IF_REFUSED(dispatcher_.ListCandidates(
        subscription, std::move(followers), CursorOf(subscription, known.id, known.tried_terms),
        ReplyBudget(known.job_size, limits::kPullBytes), candidates, known.tried_until));
    for (const auto& [offset, entry] : candidates) {
      known.tried.push_back(offset);
      job.bodies.push_back(entry.item);
    }
    job.others = OtherFilters(subscription, known.tried_terms.skips_as);
  }
  known.is_filtering = true;
  journal_.StartFilterJob(std::move(job));
  return kAccepted;
}

void FilteredPulls::Finish(PullFilter& known, const std::vector<WantedBy>& wanted) {
  known.is_filtering = false;
  known.terms = known.tried_terms;
  known.results = {.until = known.tried_until};
  for (std::size_t i = 0; i < wanted.size(); ++i)
    known.results.by_offset[known.tried[i]] = wanted[i];
  known.tried = std::vector<std::uint64_t>();
}

PullFilter::Terms FilteredPulls::TermsOf(const Subscription& subscription,
                                         const v1::PullRequest& pull, const Filter& filter) const {
  if (pull.ad_hoc() || pull.leave_unmatched() ||
      state_.SettingsOf(subscription.group).keep_unmatched())
    return {};
  return {subscription.filters_version, FindFilter(subscription, Filter::TextOf(&filter))};
}

FilterCursor& FilteredPulls::CursorOf(const Subscription& subscription, const Filter::Id& filter,
                                      const PullFilter::Terms& terms) {
  if (cursors_.size() > kCursors) cursors_.clear();
  auto& [made_under, cursor] = cursors_[{subscription.id, filter, terms.skips_as.has_value()}];
  if (std::exchange(made_under, terms) != terms) cursor = {};
  return cursor;
}

}  // namespace escrow::core
