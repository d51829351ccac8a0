// RocketMQ's statuses, times and receipt handles, to and from the core's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "apache/rocketmq/v2/messaging.pb.h"
#include "broker/core/base/refusal.h"
#include "broker/core/base/time.h"

namespace escrow::api::rocketmq {

namespace rmq = apache::rocketmq::v2;

// Nothing means that the request is accepted.
using Refusal = std::optional<rmq::Status>;
using core::kAccepted;

inline constexpr auto kUnauthorized = static_cast<rmq::Code>(40100);

template <typename... Pieces>
rmq::Status StatusOf(rmq::Code code, const Pieces&... pieces) {
  rmq::Status status;
  status.set_code(code);
  status.set_message(absl::StrCat(pieces...));
  return status;
}

// `if_invalid` is this call's code for an argument that the core does not take.
rmq::Status Translate(const v1::Error& error, rmq::Code if_invalid = rmq::BAD_REQUEST);
Refusal RefuseAs(rmq::Code code, const core::Refusal& refusal);

// Values that no clock could give are clamped.
std::int64_t ToUnixMillis(const google::protobuf::Timestamp& time);
core::Millis ToMillis(const google::protobuf::Duration& duration);
google::protobuf::Timestamp ToTimestamp(std::int64_t unix_ms);
google::protobuf::Duration ToDuration(core::Millis duration);

// A receipt of the core, and whose it is. Both are in the text, so a restart forgets neither.
struct ReceiptHandle {
  static ReceiptHandle Parse(absl::string_view text);
  std::string ToString() const;

  std::string receipt;
  bool of_push_consumer = false;
};

}  // namespace escrow::api::rocketmq
