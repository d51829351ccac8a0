#include "broker/core/access/rights.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "broker/core/base/ids.h"

namespace escrow::core {
namespace {

bool AnyMatches(const google::protobuf::RepeatedPtrField<std::string>& patterns,
                absl::string_view name) {
  return std::ranges::any_of(patterns, [&](absl::string_view pattern) {
    return absl::ConsumeSuffix(&pattern, "*") ? absl::StartsWith(name, pattern) : name == pattern;
  });
}

bool Includes(Right held, Right wanted) {
  return held == wanted ||
         (wanted >= v1::Grant::MONITOR && held > wanted && held <= v1::Grant::ADMINISTER);
}

bool GrantCoversGroup(const v1::Grant& grant, absl::string_view group) {
  return (grant.right() == v1::Grant::CONSUME && IsTemporaryName(group)) ||
         AnyMatches(grant.groups(), group);
}

bool GrantCoversTopic(const v1::Grant& grant, absl::string_view topic) {
  if (grant.right() < v1::Grant::MONITOR && IsTemporaryName(topic)) return true;
  if (absl::ConsumePrefix(&topic, kRetryPrefix)) return AnyMatches(grant.groups(), topic);
  return AnyMatches(grant.topics(), topic) &&
         (!absl::ConsumePrefix(&topic, kDeadLetterPrefix) || AnyMatches(grant.groups(), topic));
}

}  // namespace

bool Rights::Owns(absl::string_view producer_group) const {
  return principal_ == nullptr || AnyMatches(principal_->owned_groups(), producer_group);
}

bool Rights::Cover(Right right, Names topics, Names groups) const {
  if (principal_ == nullptr) return true;
  return std::ranges::any_of(principal_->grants(), [&](const v1::Grant& grant) {
    return Includes(grant.right(), right) &&
           std::ranges::all_of(topics, [&](auto name) { return GrantCoversTopic(grant, name); }) &&
           std::ranges::all_of(groups, [&](auto name) { return GrantCoversGroup(grant, name); });
  });
}

bool Rights::Cover(Right right, absl::string_view topic, absl::string_view group) const {
  return Cover(right, Names(&topic, topic.empty() ? 0 : 1), Names(&group, group.empty() ? 0 : 1));
}

}  // namespace escrow::core
