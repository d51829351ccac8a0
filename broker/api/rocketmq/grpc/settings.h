// What the broker adds to a client's settings before it sends them back.
#pragma once

#include "broker/api/rocketmq/grpc/conversions.h"

namespace escrow::api::rocketmq {

void CompleteProducerSettings(rmq::Settings& settings);
// `group` may be empty, for a consumer whose group the core does not take.
void CompleteConsumerSettings(const v1::GroupSettings& group, rmq::Settings& settings);

// How many check-backs such a producer can answer in good time.
std::uint32_t ChecksInFlightFor(const rmq::Settings& settings);

}  // namespace escrow::api::rocketmq
