// RocketMQ's rules for a message, in the core's form. Each protocol has its own codec around them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "broker/api/rocketmq/common/caller.h"
#include "broker/core/base/validation.h"
#include "escrow/v1/consumer.pb.h"

namespace escrow::api::rocketmq {

// Why a message is refused. The field decides the protocol's error code.
struct InvalidMessage {
  enum class Field : std::uint8_t { kTopic, kId, kTag, kDeliveryTime, kMessageGroup, kBody };

  Field field{};
  std::string reason;
};

// Finds what RocketMQ refuses with a code of its own. The core checks the rest.
std::optional<InvalidMessage> FindInvalidField(const v1::Message& message, std::int64_t now_ms);

// The same for every try of one send. Ids alone would not do: two clients can make the same.
std::string RetryKey(const Caller& caller, const core::Messages& messages);

// As the sender gave them, or else the core's.
std::string MessageIdOf(const v1::StoredMessage& stored);
std::int64_t BornAtMs(const v1::StoredMessage& stored);

}  // namespace escrow::api::rocketmq
