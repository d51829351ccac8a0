#include "broker/api/rocketmq/remoting/wire/properties.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "broker/api/rocketmq/common/messages.h"
#include "broker/api/rocketmq/remoting/wire/bodies.h"
#include "broker/core/base/config.h"
#include "common/remoting/codes.h"
#include "common/remoting/json_text.h"

namespace escrow::api::rocketmq::remoting {
namespace {

constexpr char kAfterName = '\1';
constexpr char kAfterValue = '\2';

enum class Meaning : std::uint8_t {
  kApplications,
  kId,
  kTag,
  kKeys,
  kOrderingKey,
  kEscaped,
  kIsHalf,
  kProducerGroup,
  kRetryTopic,
  // Clients put these on messages that they send or receive, and they are of no use afterwards.
  kNone,
  // The rest are numbers.
  kDelayLevel,
  kDelaySeconds,
  kDelayMillis,
  kDeliverAt,
  kFailures,
  kMaxRetries,
};

Meaning MeaningOf(absl::string_view name) {
  using enum Meaning;
  static constexpr auto kReserved = std::to_array<std::pair<absl::string_view, Meaning>>({
      {"UNIQ_KEY", kId},
      {"WAIT", kNone},
      {"TAGS", kTag},
      {"KEYS", kKeys},
      {"TRAN_MSG", kIsHalf},
      {"PGROUP", kProducerGroup},
      {"__SHARDINGKEY", kOrderingKey},
      {"ESCROW_JSON", kEscaped},
      {"DELAY", kDelayLevel},
      {"TIMER_DELAY_SEC", kDelaySeconds},
      {"TIMER_DELAY_MS", kDelayMillis},
      {"TIMER_DELIVER_MS", kDeliverAt},
      {"RETRY_TOPIC", kRetryTopic},
      {"RECONSUME_TIME", kFailures},
      {"MAX_RECONSUME_TIMES", kMaxRetries},
      {"ORIGIN_MESSAGE_ID", kNone},
      {"MIN_OFFSET", kNone},
      {"MAX_OFFSET", kNone},
      {"CONSUME_START_TIME", kNone},
      {"TRANSACTION_CHECK_TIMES", kNone},
      {"__transactionId__", kNone},
  });
  for (const auto& [reserved, meaning] : kReserved) {
    if (name == reserved) return meaning;
  }
  return kApplications;
}

class PropertyImporter {
 public:
  PropertyImporter(std::int64_t now_ms, v1::Message& message, SendOptions& options)
      : now_ms_(now_ms), message_(message), options_(options) {}

  core::Refusal Take(absl::string_view name, absl::string_view value) {
    const Meaning meaning = MeaningOf(name);
    const bool is_check_delay = name == "CHECK_IMMUNITY_TIME_IN_SECONDS";
    if (meaning >= Meaning::kDelayLevel || is_check_delay) {
      std::int64_t number = 0;
      if (!absl::SimpleAtoi(value, &number)) {
        return core::Refuse(v1::Error::INVALID_ARGUMENT, "the property ", name, " is ",
                            core::Quote(value), "; give it a whole number");
      }
      is_check_delay ? void(options_.check_after_seconds = number) : TakeNumber(meaning, number);
    }
    TakeText(meaning, name, value);
    return CheckCounts();
  }

  core::Refusal Finish() {
    if (delay_level_ > 0) message_.set_deliver_at_ms(now_ms_ + DelayOfLevel(delay_level_).count());
    if (escaped_.empty()) return core::kAccepted;
    if (auto refusal = ParseEscapedAttributes(escaped_, message_)) return refusal;
    return CheckCounts();
  }

 private:
  // At once, since many small attributes take far more memory than their text.
  core::Refusal CheckCounts() const {
    if (auto refusal =
            core::ValidateCount("the number of keys", message_.keys_size(), core::limits::kKeys)) {
      return refusal;
    }
    return core::ValidateCount("the number of properties", message_.properties_size(),
                               core::limits::kProperties);
  }

  void TakeText(Meaning meaning, absl::string_view name, absl::string_view value) {
    using enum Meaning;
    switch (meaning) {
      case kApplications:
        (*message_.mutable_properties())[std::string(name)] = std::string(value);
        break;
      case kId:
        message_.mutable_origin()->set_message_id(std::string(value));
        break;
      case kTag:
        message_.set_tag(std::string(value));
        break;
      case kKeys:
        for (const absl::string_view key : absl::StrSplit(value, ' ', absl::SkipEmpty())) {
          message_.add_keys(std::string(key));
        }
        break;
      case kOrderingKey:
        message_.set_ordering_key(std::string(value));
        break;
      case kEscaped:
        escaped_ = value;
        break;
      case kIsHalf:
        options_.is_half = absl::EqualsIgnoreCase(value, "true");
        break;
      case kProducerGroup:
        options_.producer_group = value;
        break;
      case kRetryTopic:
        options_.retry_topic = value;
        break;
      default:
        break;
    }
  }

  void TakeNumber(Meaning meaning, std::int64_t number) {
    using enum Meaning;
    // Far beyond the longest delay, which the core refuses, and far from overflowing.
    const std::int64_t time = std::clamp<std::int64_t>(number, 0, std::int64_t{1} << 50);
    if (meaning == kDelayLevel) delay_level_ = number;
    if (meaning == kDelaySeconds) message_.set_deliver_at_ms(now_ms_ + (time * 1000));
    if (meaning == kDelayMillis) message_.set_deliver_at_ms(now_ms_ + time);
    if (meaning == kDeliverAt) message_.set_deliver_at_ms(time);
    if (meaning == kFailures) options_.failures = number;
    if (meaning == kMaxRetries) options_.max_retries = number;
  }

  const std::int64_t now_ms_;
  v1::Message& message_;
  SendOptions& options_;
  std::int64_t delay_level_ = 0;
  absl::string_view escaped_;
};

bool FitsProperty(absl::string_view text) {
  return !text.empty() && !absl::StrContains(text, kAfterName) &&
         !absl::StrContains(text, kAfterValue);
}

void AppendMember(std::string& members, absl::string_view name, absl::string_view json) {
  absl::StrAppend(&members, members.empty() ? "" : ",", JsonString(name), ":", json);
}

}  // namespace

core::Refusal ImportProperties(absl::string_view text, std::int64_t now_ms, v1::Message& message,
                               SendOptions& options) {
  PropertyImporter importer(now_ms, message, options);
  for (const absl::string_view pair : absl::StrSplit(text, kAfterValue, absl::SkipEmpty())) {
    const std::size_t split = pair.find(kAfterName);
    if (split == absl::string_view::npos) {
      return core::Refuse(v1::Error::INVALID_ARGUMENT, "the properties hold ", core::Quote(pair),
                          " without a name; keep the bytes 1 and 2 out of their values");
    }
    // Java's client adds that one to a half once it has sent it.
    if (pair.substr(0, split) != "__transactionId__")
      options.hash += XXH3_64bits(pair.data(), pair.size());
    if (auto refusal = importer.Take(pair.substr(0, split), pair.substr(split + 1))) return refusal;
  }
  return importer.Finish();
}

void AppendProperty(std::string& out, absl::string_view name, absl::string_view value) {
  if (!out.empty()) out.push_back(kAfterValue);
  out.append(name.data(), name.size()).append(1, kAfterName).append(value.data(), value.size());
}

std::string UniqueKeyOf(const v1::StoredMessage& stored) {
  std::string id = MessageIdOf(stored);
  return FitsProperty(id) ? id : absl::StrCat(stored.transaction_id(), ".", stored.part());
}

void AppendAttributes(std::string& out, const v1::Message& message) {
  std::string escaped;
  const auto append = [&](const char* name, const char* json_name, const std::string& value) {
    if (value.empty()) return;
    FitsProperty(value) ? AppendProperty(out, name, value)
                        : AppendMember(escaped, json_name, JsonString(value));
  };
  append("TAGS", "tag", message.tag());
  append("__SHARDINGKEY", "ordering_key", message.ordering_key());

  const std::string keys = absl::StrJoin(message.keys(), " ");
  if (FitsProperty(keys)) AppendProperty(out, "KEYS", keys);
  const auto is_plain = [](const auto& key) {
    return FitsProperty(key) && !absl::StrContains(key, ' ');
  };
  if (!std::ranges::all_of(message.keys(), is_plain)) {
    AppendMember(escaped, "keys", JsonArray(message.keys()));
  }

  std::string named;
  for (const auto& [name, value] : message.properties()) {
    FitsProperty(name) && FitsProperty(value) && MeaningOf(name) == Meaning::kApplications
        ? AppendProperty(out, name, value)
        : AppendMember(named, name, JsonString(value));
  }
  if (!named.empty()) AppendMember(escaped, "properties", "{" + named + "}");
  if (!escaped.empty()) AppendProperty(out, "ESCROW_JSON", "{" + escaped + "}");
}

}  // namespace escrow::api::rocketmq::remoting
