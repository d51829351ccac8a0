#include "broker/api/rocketmq/common/messages.h"

#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "broker/core/base/config.h"
#include "common/units.h"

namespace escrow::api::rocketmq {
namespace {

using Field = InvalidMessage::Field;

InvalidMessage Invalid(Field field, const auto&... pieces) {
  return {field, absl::StrCat(pieces...)};
}

// Hashes a list of texts, so that no two lists give the same bytes.
class Fingerprint {
 public:
  void Add(absl::string_view text) {
    const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
    hashes_.append(reinterpret_cast<const char*>(&hash), sizeof hash);
  }

  std::string ToString() const {
    const XXH128_hash_t hash = XXH3_128bits(hashes_.data(), hashes_.size());
    return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                        absl::Hex(hash.low64, absl::kZeroPad16));
  }

 private:
  std::string hashes_;
};

}  // namespace

std::optional<InvalidMessage> FindInvalidField(const v1::Message& message, std::int64_t now_ms) {
  if (const core::Refusal refusal = core::ValidateTopicName(message.topic())) {
    return Invalid(Field::kTopic, refusal->message());
  }
  if (absl::StripAsciiWhitespace(message.origin().message_id()).empty()) {
    return Invalid(Field::kId, "the message has no id; give it one");
  }
  const std::string& tag = message.tag();
  if (absl::StrContains(tag, '|') || (!tag.empty() && absl::StripAsciiWhitespace(tag).empty())) {
    return Invalid(Field::kTag, "no filter could name the tag ", core::Quote(tag),
                   "; use one that is not blank and has no '|'");
  }
  if (message.deliver_at_ms() > now_ms + core::limits::kDelay.count()) {
    return Invalid(Field::kDeliveryTime, "the delivery time is too far ahead; use at most ",
                   FormatDuration(core::limits::kDelay));
  }
  if (const core::Refusal refusal = core::ValidateLength(
          "the message group", message.ordering_key(), core::limits::kOrderingKey)) {
    return Invalid(Field::kMessageGroup, refusal->message());
  }
  if (message.body().size() > core::limits::kBody) {
    return Invalid(Field::kBody, "the body is over the limit of ",
                   FormatByteSize(core::limits::kBody),
                   "; store it elsewhere and send a reference");
  }
  return std::nullopt;
}

std::string RetryKey(const Caller& caller, const core::Messages& messages) {
  Fingerprint fingerprint;
  fingerprint.Add(caller.Identity());
  // The time of birth and the trace context are left out, since clients renew them on a retry.
  for (const v1::Message& message : messages) {
    fingerprint.Add(absl::StrCat(message.topic(), " ", message.deliver_at_ms(), " ",
                                 message.keys_size(), " ", message.properties_size()));
    fingerprint.Add(message.origin().message_id());
    fingerprint.Add(message.body());
    fingerprint.Add(message.tag());
    fingerprint.Add(message.ordering_key());
    // Some clients keep the keys in a set, and all keep the properties in a map.
    std::vector<std::pair<absl::string_view, absl::string_view>> unordered;
    for (const std::string& key : message.keys()) unordered.emplace_back("", key);
    for (const auto& [name, value] : message.properties()) unordered.emplace_back(name, value);
    std::ranges::sort(unordered);
    for (const auto& [name, value] : unordered) {
      fingerprint.Add(name);
      fingerprint.Add(value);
    }
  }
  return fingerprint.ToString();
}

std::string MessageIdOf(const v1::StoredMessage& stored) {
  const std::string& own = stored.message().origin().message_id();
  if (!own.empty()) return own;
  return stored.part() == 0 ? stored.transaction_id()
                            : absl::StrCat(stored.transaction_id(), ".", stored.part());
}

std::int64_t BornAtMs(const v1::StoredMessage& stored) {
  const std::int64_t own = stored.message().origin().born_at_ms();
  return own > 0 ? own : stored.sent_at_ms();
}

}  // namespace escrow::api::rocketmq
