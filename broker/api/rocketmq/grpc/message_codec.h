// Messages, from the form of apache.rocketmq.v2 to the core's and back.
#pragma once

#include <string>

#include "broker/api/rocketmq/grpc/grpc_caller.h"
#include "common/units.h"
#include "escrow/v1/consumer.pb.h"

namespace escrow::api::rocketmq {

// Takes the body out of `sent`. Refuses what has a code of its own in RocketMQ's protocol.
Refusal Import(const GrpcCaller& caller, std::int64_t now_ms, rmq::Message& sent,
               v1::Message& message);

// These take the body out of their source. `topic` is the client's name for the topic.
void Export(const GrpcCaller& caller, const Resource& topic, v1::StoredMessage& stored,
            rmq::Message& message);
void Export(const GrpcCaller& caller, const Resource& topic, v1::Delivery& delivery,
            rmq::Message& message);

// See GrpcCaller::has_receive_limit.
inline constexpr std::size_t kReceiveLimit = 4 * kMiB;

// Whether the client would fail the whole call on this response.
inline bool IsTooLargeFor(const GrpcCaller& caller, const google::protobuf::MessageLite& response) {
  return caller.has_receive_limit && response.ByteSizeLong() > kReceiveLimit;
}

}  // namespace escrow::api::rocketmq
