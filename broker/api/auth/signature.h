// How a call proves that it has an access key: by signing the time with the key's secret.
#pragma once

#include <cstdint>
#include <string>

#include "broker/api/auth/policy.h"

namespace escrow::api {

// What a call's headers claim. Empty if they are missing or malformed.
struct Claim {
  // From "Escrow-HMAC-SHA256 <key>:<Unix seconds>:<hex>".
  static Claim OfNative(absl::string_view authorization);
  // From "MQv2-HMAC-SHA1 Credential=<key>[/<region>/<service>], ..., Signature=<hex>".
  static Claim OfRocketMq(absl::string_view authorization, absl::string_view date_time);

  bool is_rocketmq = false;
  std::string access_key;
  std::string signed_text;
  std::string hex_signature;
  std::int64_t signed_at_ms = 0;
  // RocketMQ's clients for Java, Go, Python and C# write their local time, and call it UTC.
  bool may_be_local_time = false;
};

// Null if the policy asks for no key. Neither its answer nor its time tells an unknown key from a
// wrong secret.
absl::StatusOr<KeyRef> Verify(const AuthPolicy& policy, const Claim& claim, bool over_tls,
                              std::int64_t now_ms);

}  // namespace escrow::api
