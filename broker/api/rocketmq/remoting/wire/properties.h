// A message's attributes as RocketMQ's one string of properties: name, byte 1, value, byte 2, and
// so on.
//
// That cannot hold every text: not those bytes, an empty name or value, a key with a space, or a
// name that means something to the clients. Such attributes travel in the property ESCROW_JSON, as
// {"tag": ..., "keys": [...], "ordering_key": ..., "properties": {...}}.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "broker/core/base/refusal.h"

namespace escrow::api::rocketmq::remoting {

// Clients drop a record that has more.
inline constexpr std::size_t kMaxPropertyBytes = 32'767;

// The properties of a send that are instructions, and are not stored. They point into its text.
struct SendOptions {
  bool is_half = false;
  absl::string_view producer_group;
  std::int64_t check_after_seconds = 0;
  // Of a message that a consumer sends back by itself.
  absl::string_view retry_topic;
  std::int64_t failures = 0;
  std::int64_t max_retries = 0;
  // Of all properties, in whatever order.
  std::uint64_t hash = 0;
};

// `text` is UTF-8.
core::Refusal ImportProperties(absl::string_view text, std::int64_t now_ms, v1::Message& message,
                               SendOptions& options);

void AppendProperty(std::string& out, absl::string_view name, absl::string_view value);
// The id, under UNIQ_KEY. One that has a separator gives way to the core's.
std::string UniqueKeyOf(const v1::StoredMessage& stored);
// All but the id.
void AppendAttributes(std::string& out, const v1::Message& message);

}  // namespace escrow::api::rocketmq::remoting
