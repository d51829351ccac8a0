// The JSON that clients send in bodies.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "broker/core/base/refusal.h"
#include "escrow/v1/consumer.pb.h"

namespace escrow::api::rocketmq::remoting {

struct Subscription {
  v1::Filter filter;
  // Rises whenever the client may have changed the filter.
  std::int64_t version = 0;
};

struct ConsumerData {
  bool is_broadcast = false;
  // By topic.
  std::map<std::string, Subscription> subscriptions;
};

struct Heartbeat {
  std::string client_id;
  std::vector<std::string> producer_groups;
  // By group.
  std::map<std::string, ConsumerData> consumers;
};

struct LockBody {
  std::string group;
  std::string client_id;
  // By topic.
  std::map<std::string, std::vector<std::uint32_t>> queues;
};

// `type` is "TAG", "SQL92" or empty.
v1::Filter FilterOf(absl::string_view type, absl::string_view expression);

// Each takes up to 1 MiB.
core::Refusal ParseHeartbeat(absl::string_view body, Heartbeat& heartbeat);
core::Refusal ParseLockBody(absl::string_view body, LockBody& locks);
core::Refusal ParseFilterToCheck(absl::string_view body, v1::Filter& filter);
// Adds what the property ESCROW_JSON holds to the message; see properties.h.
core::Refusal ParseEscapedAttributes(absl::string_view json, v1::Message& message);

}  // namespace escrow::api::rocketmq::remoting
