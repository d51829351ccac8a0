#include "tests/sim/model/claims.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace escrow::sim {

bool Wants(const std::string& filter, const std::string& tag) {
  for (const Selector& selector : kSelectors) {
    if (filter == selector.text) return tag == selector.tags;
  }
  return absl::StartsWith(filter, "*") || (!tag.empty() && absl::StrContains(filter, tag));
}

void Claims::OnSkipAsked(Stamp now) {
  open_[now] = true;
  subscribed_ = kNotYet;
  skipped_until_ = kNotYet;
  filters_.clear();
}

void Claims::OnForgetAsked(const std::string& filter, Stamp now) {
  open_[now] = false;
  filters_.erase(filter);
}

void Claims::OnAnswered(Stamp asked, Stamp now) {
  const auto command = open_.extract(asked);
  if (command.empty()) return;
  disturbed_ = now;
  const auto is_skip = [](const auto& open) { return open.second; };
  if (command.mapped() && std::ranges::none_of(open_, is_skip)) skipped_until_ = now;
}

void Claims::OnRestart(Stamp now) {
  while (!open_.empty()) OnAnswered(open_.begin()->first, now);
}

void Claims::OnSubscribed(Stamp asked, Stamp now) {
  if (IsUndisturbed(asked)) subscribed_ = std::min(subscribed_, now);
}

void Claims::OnFilterUsed(const std::string& filter, Stamp asked, Millis asked_at, Stamp now) {
  if (!IsUndisturbed(asked)) return;
  Millis& last_used = filters_.try_emplace(filter, Filter{.since = now}).first->second.last_used;
  last_used = std::max(last_used, asked_at);
}

void Claims::ForgetUnusedSince(Millis travel) {
  std::erase_if(filters_, [&](const auto& filter) {
    return filter.first != kKeepsUnmatched && filter.second.last_used <= travel;
  });
}

bool Claims::Cover(const std::string& tag, Stamp committed) const {
  return committed >= subscribed_ && std::ranges::any_of(filters_, [&](const auto& filter) {
           return committed >= filter.second.since && Wants(filter.first, tag);
         });
}

}  // namespace escrow::sim
