#include "broker/api/rocketmq/common/caller.h"

#include <xxhash.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "broker/core/base/config.h"
#include "broker/core/base/validation.h"

namespace escrow::api::rocketmq {
namespace {

bool IsPlain(char c) { return absl::ascii_isalnum(c) || absl::StrContains("_-.", c); }

}  // namespace

std::string Resource::NativeName() const {
  if (name_space.empty() || name.empty()) return name;
  absl::string_view rest = name;
  const bool has_dead_letters = absl::ConsumePrefix(&rest, core::kDeadLetterPrefix);
  return absl::StrCat(has_dead_letters ? core::kDeadLetterPrefix : "", name_space, ".", rest);
}

std::string Caller::DisplayName() const {
  return absl::CHexEscape(client_id).substr(0, core::limits::kClientName);
}

std::uint64_t Caller::IdentityHash() const {
  const std::string identity = Identity();
  return XXH3_64bits(identity.data(), identity.size()) | 1U;
}

std::string Caller::ProducerGroup(const std::string& scope) const {
  const std::string& service = verified_key ? verified_key->rocketmq_name : access_key;
  std::string group = absl::StrCat("rmq|", service, "|", scope);
  if (std::ranges::all_of(service, IsPlain) && !core::ValidateName("", group)) return group;

  // What does not fit a name is told apart by a hash, under a prefix of its own.
  const XXH128_hash_t hash = XXH3_128bits_withSeed(group.data(), group.size(), service.size());
  const std::string suffix = absl::StrCat("%", absl::Hex(hash.high64, absl::kZeroPad16),
                                          absl::Hex(hash.low64, absl::kZeroPad16));
  group = absl::StrCat("rmq%", service, "|", scope);
  group.resize(std::min(group.size(), core::limits::kName - suffix.size()));
  std::ranges::replace_if(group, [](char c) { return !IsPlain(c) && c != '|' && c != '%'; }, '_');
  return group + suffix;
}

}  // namespace escrow::api::rocketmq
