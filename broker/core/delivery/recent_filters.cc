#include "broker/core/delivery/recent_filters.h"

#include <algorithm>
#include <array>

namespace escrow::core {
namespace {

// Each ageing of an unused filter is a record.
Millis AgeingPeriod(const Config& config) {
  return std::min<Millis>(std::chrono::minutes(1), config.filter_memory / 8);
}

}  // namespace

std::size_t RecentFilters::Remember(const Subscription& subscription, const v1::Filter& filter) {
  if (const auto rank = FindFilter(subscription, filter)) return *rank;
  const bool fits = subscription.filters.size() < limits::kFiltersPerSubscription &&
                    state_.subscriptions.total_filter_bytes() < limits::kRememberedFilterBytes;
  const v1::Filter& kept = fits ? filter : Filter::TextOf(nullptr);
  if (const auto rank = FindFilter(subscription, kept)) return *rank;
  records::Record record;
  record.mutable_filters_changed()->set_subscription(Raw(subscription.id));
  *record.mutable_filters_changed()->mutable_added() = kept;
  writer_.Write(record);
  return subscription.filters.size() - 1;
}

void RecentFilters::Age(const Subscription& subscription, Deadline since, Millis elapsed) {
  records::Record record;
  records::FiltersChanged& changed = *record.mutable_filters_changed();
  bool differs = false;
  const std::vector<Deadline>& used_until = timers_.delivery.Of(subscription).filters_used_until;
  for (const v1::FilterInfo& filter : subscription.filters) {
    const Millis unused = used_until[changed.unused_ms_size()] >= since
                              ? Millis(0)
                              : Millis(filter.unused_ms()) + elapsed;
    if (unused >= config_.filter_memory) changed.add_forgotten(changed.unused_ms_size());
    changed.add_unused_ms(ToMillis(unused));
    differs |= ToMillis(unused) != filter.unused_ms();
  }
  if (!differs) return;
  std::reverse(changed.mutable_forgotten()->begin(), changed.mutable_forgotten()->end());
  changed.set_subscription(Raw(subscription.id));
  writer_.Write(record);
}

void RecentFilters::NoteFilterUse(const Subscription& subscription, const v1::Filter& filter,
                                  Millis wait) {
  const Deadline now = now_.steady;
  const std::size_t rank = Remember(subscription, filter);
  SubscriptionTimers& timers = timers_.delivery.Of(subscription);
  timers.filters_used_until[rank] = std::max(timers.filters_used_until[rank], now + wait);
  const Deadline since = timers.filters_aged_at.value_or(now);
  const bool is_due = now - since >= AgeingPeriod(config_);
  timers.filters_aged_at = is_due ? now : since;
  if (is_due) {
    // A longer gap means that nobody was pulling.
    Age(subscription, since, std::min(now - since, limits::kPullWait));
  } else if (subscription.filters[rank].unused_ms() > 0) {
    Age(subscription, since, Millis(0));
  }
}

std::optional<std::size_t> FindFilter(const Subscription& subscription, const v1::Filter& filter) {
  for (std::size_t rank = 0; rank < subscription.filters.size(); ++rank) {
    const v1::Filter& known = subscription.filters[rank].filter();
    if (known.expression_case() == filter.expression_case() &&
        ExpressionOf(known) == ExpressionOf(filter)) {
      return rank;
    }
  }
  return std::nullopt;
}

std::optional<std::size_t> FindFilter(const Subscription& subscription, const std::string& typed) {
  std::array<v1::Filter, 3> readings;
  readings[0].set_tags(typed);
  readings[1].set_sql(typed);
  readings[2].set_jms(typed);
  for (const v1::Filter& text : readings) {
    std::shared_ptr<const Filter> filter;
    if (Filter::Parse(text, filter)) continue;
    if (const auto rank = FindFilter(subscription, Filter::TextOf(filter.get()))) return rank;
  }
  return std::nullopt;
}

std::vector<v1::Filter> OtherFilters(const Subscription& subscription,
                                     std::optional<std::size_t> own) {
  if (!own) return {Filter::TextOf(nullptr)};
  std::vector<v1::Filter> others;
  for (std::size_t rank = 0; rank < subscription.filters.size(); ++rank) {
    if (rank != own) others.push_back(subscription.filters[rank].filter());
  }
  return others;
}

}  // namespace escrow::core
