#include "broker/api/auth/keyring.h"

#include <toml++/toml.h>

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "broker/core/base/validation.h"
#include "common/status_macros.h"
#include "common/toml_depth.h"
#include "common/units.h"

namespace escrow::api {
namespace {

constexpr std::size_t kShortestSecret = 16;
constexpr std::size_t kLongestSecret = 256;
// So that it is whole in the names of RocketMQ's producer groups, however long their topics.
constexpr std::size_t kLongestPlainName = 64;
constexpr std::chrono::hours kLongestClockSkew{24};

using Patterns = google::protobuf::RepeatedPtrField<std::string>;

absl::Status Fault(const toml::node& where, const auto&... pieces) {
  return absl::InvalidArgumentError(
      absl::StrCat("line ", where.source().begin.line, ": ", pieces...));
}

bool IsPlainName(absl::string_view name) {
  return name.size() <= kLongestPlainName && std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || absl::StrContains("_-.", c);
         });
}

absl::Status ReadText(const std::string& name, const toml::node& value, std::string& text) {
  if (!value.is_string()) return Fault(value, "write ", name, " as a text in quotes");
  text = value.as_string()->get();
  return absl::OkStatus();
}

absl::Status ReadPatterns(const std::string& name, const toml::node& value, Patterns& patterns) {
  const toml::array* list = value.as_array();
  if (list == nullptr || !list->is_homogeneous(toml::node_type::string)) {
    return Fault(value, "write ", name, R"( as a list of names, such as ["orders", "audit.*"])");
  }
  for (const toml::node& item : *list) {
    const std::string& pattern = item.as_string()->get();
    if (pattern != "*" && core::ValidateName("", absl::StripSuffix(pattern, "*"))) {
      return Fault(item, core::Quote(pattern), " is neither a name, nor the start of one and a *");
    }
    *patterns.Add() = pattern;
  }
  return absl::OkStatus();
}

absl::Status ReadGrant(const std::string& name, const toml::node& value, v1::Grant& grant) {
  const toml::table* table = value.as_table();
  if (table == nullptr || table->size() != 2 || !table->contains("topics") ||
      !table->contains("groups")) {
    return Fault(value, "write ", name,
                 R"( as { topics = ["orders"], groups = ["billing"] }, or as a list of those)");
  }
  ESCROW_RETURN_IF_ERROR(ReadPatterns("topics", *table->get("topics"), *grant.mutable_topics()));
  return ReadPatterns("groups", *table->get("groups"), *grant.mutable_groups());
}

absl::Status ReadGrants(const std::string& name, const toml::node& value, core::Right right,
                        v1::Principal& principal) {
  const auto add = [&]() -> v1::Grant& {
    v1::Grant& grant = *principal.add_grants();
    grant.set_right(right);
    return grant;
  };
  if (right == v1::Grant::PRODUCE) return ReadPatterns(name, value, *add().mutable_topics());
  if (!value.is_array()) return ReadGrant(name, value, add());
  for (const toml::node& item : *value.as_array()) {
    ESCROW_RETURN_IF_ERROR(ReadGrant(name, item, add()));
  }
  return absl::OkStatus();
}

absl::Status ReadClockSkew(const std::string& name, const toml::node& value, AccessKey& key) {
  std::string text;
  ESCROW_RETURN_IF_ERROR(ReadText(name, value, text));
  const absl::StatusOr<std::chrono::milliseconds> skew = ParseDuration(text);
  if (!skew.ok() || *skew < std::chrono::seconds(5) || *skew > kLongestClockSkew) {
    return Fault(value, "give ", name, R"( as a duration from "5s" to "24h")");
  }
  key.max_clock_skew = *skew;
  return absl::OkStatus();
}

absl::StatusOr<std::uint64_t> ReadCount(const std::string& name, const toml::node& value) {
  const std::int64_t count = value.value_exact<std::int64_t>().value_or(0);
  if (count < 1) return Fault(value, "give ", name, " as a number from 1 up, or leave it out");
  return count;
}

absl::Status ReadRate(const std::string& name, const toml::node& value, AccessKey& key) {
  const absl::StatusOr<std::uint64_t> rate = ParseByteSize(value.value_or(std::string()));
  if (!rate.ok() || *rate < kKiB) {
    return Fault(value, "give ", name, R"( as a size from "1KiB" up, or leave it out)");
  }
  key.max_bytes_per_second = *rate;
  return absl::OkStatus();
}

absl::Status ReadSetting(const std::string& name, const toml::node& value, AccessKey& key,
                         v1::Principal& principal) {
  if (name == "secret") return ReadText(name, value, key.secret);
  if (name == "producer_group") return ReadText(name, value, *principal.mutable_producer_group());
  if (name == "rocketmq_name") return ReadText(name, value, key.rocketmq_name);
  if (name == "max_clock_skew") return ReadClockSkew(name, value, key);
  if (name == "max_bytes_per_second") return ReadRate(name, value, key);
  if (name == "max_connections" || name == "max_undecided") {
    ESCROW_ASSIGN_OR_RETURN(const std::uint64_t count, ReadCount(name, value));
    name == "max_undecided" ? principal.set_max_undecided(count)
                            : void(key.max_connections = count);
    return absl::OkStatus();
  }
  for (int right = v1::Grant::PRODUCE; right <= v1::Grant::Right_MAX; ++right) {
    if (name == absl::AsciiStrToLower(v1::Grant::Right_Name(right))) {
      return ReadGrants(name, value, static_cast<core::Right>(right), principal);
    }
  }
  return Fault(value,
               "a key has no such setting; use secret, producer_group, produce, consume, monitor, "
               "inspect, administer, rocketmq_name, max_clock_skew, max_connections, "
               "max_bytes_per_second or max_undecided");
}

absl::Status TieToGroup(const toml::table& table, AccessKey& key, v1::Principal& principal) {
  const std::string& group = principal.producer_group();
  if (group.empty()) {
    if (!table.contains("produce") && !table.contains("rocketmq_name") &&
        !table.contains("max_undecided"))
      return absl::OkStatus();
    return Fault(table,
                 "this key needs a producer_group: the name of its service, which stays "
                 "when the key is replaced");
  }
  if (const core::Refusal refusal = core::ValidateName("producer group", group)) {
    return Fault(table, refusal->message());
  }
  if (absl::StartsWith(group, "rmq|") || absl::StartsWith(group, "rmq%")) {
    return Fault(table,
                 "the broker makes the groups that begin with rmq| and rmq%; as "
                 "producer_group, give the part between the bars");
  }
  if (!table.contains("rocketmq_name")) key.rocketmq_name = group;
  if (!IsPlainName(key.rocketmq_name)) {
    return Fault(table, "this key needs a rocketmq_name of up to ", kLongestPlainName,
                 " letters, digits, '_', '-' and '.'");
  }
  principal.add_owned_groups(group);
  principal.add_owned_groups(absl::StrCat("rmq|", key.rocketmq_name, "|*"));
  principal.add_owned_groups(absl::StrCat("rmq%", key.rocketmq_name, "|*"));
  return absl::OkStatus();
}

absl::StatusOr<KeyRef> ReadKey(const std::string& name, const toml::node& node) {
  const toml::table* table = node.as_table();
  if (table == nullptr) return Fault(node, "begin each key with [keys.NAME]");
  if (name.empty() || !IsPlainName(name)) {
    return Fault(node, "name a key with 1 to ", kLongestPlainName,
                 " letters, digits, '_', '-' and '.'");
  }
  AccessKey key;
  v1::Principal principal;
  principal.set_access_key(name);
  for (const auto& [setting, value] : *table) {
    ESCROW_RETURN_IF_ERROR(ReadSetting(std::string(setting.str()), value, key, principal));
  }
  if (key.secret.size() < kShortestSecret || key.secret.size() > kLongestSecret) {
    return Fault(node, "key ", name, " needs a secret of ", kShortestSecret, " to ", kLongestSecret,
                 " bytes; `escrowctl key generate` makes one");
  }
  ESCROW_RETURN_IF_ERROR(TieToGroup(*table, key, principal));
  key.principal = std::make_shared<const v1::Principal>(std::move(principal));
  return std::make_shared<const AccessKey>(std::move(key));
}

absl::StatusOr<Keyring> ReadKeys(const toml::table& file) {
  for (const auto& [name, value] : file) {
    if (name != "keys" || !value.is_table()) return Fault(value, "begin each key with [keys.NAME]");
  }
  // As when it is read while it is being written.
  if (file.empty()) return Fault(file, "there is no key; `escrowctl key generate` makes one");
  Keyring keys;
  std::map<std::string, std::string> groups_by_rocketmq_name;
  for (const auto& [name, value] : *file.get("keys")->as_table()) {
    ESCROW_ASSIGN_OR_RETURN(const KeyRef key, ReadKey(std::string(name.str()), value));
    const std::string& group = key->principal->producer_group();
    if (!group.empty() &&
        groups_by_rocketmq_name.emplace(key->rocketmq_name, group).first->second != group) {
      return Fault(value, "two producer groups have the rocketmq_name '", key->rocketmq_name,
                   "', and would be asked about each other's halves; give each its own");
    }
    keys.emplace(name.str(), key);
  }
  return keys;
}

}  // namespace

absl::StatusOr<Keyring> ParseKeyring(const std::string& toml) {
  if (const std::optional<std::size_t> line = FindTooDeepKey(toml)) {
    return absl::InvalidArgumentError(
        absl::StrCat("line ", *line, ": a dotted name has over ", kMaxTomlKeyParts,
                     " parts; put texts in quotes, and begin each key with [keys.NAME]"));
  }
  try {
    return ReadKeys(toml::parse(toml));
  } catch (const toml::parse_error& error) {
    // The parser's own words can quote the text.
    return absl::InvalidArgumentError(absl::StrCat(
        "line ", error.source().begin.line, ": not valid TOML at column ",
        error.source().begin.column, "; put texts in quotes, and give each name once"));
  }
}

}  // namespace escrow::api
