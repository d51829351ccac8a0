#include "client.h"

#include "apache/rocketmq/v2/definition.pb.h"
#include "grpc/health/v1/health.pb.h"

namespace rocketmq {

std::string Producer::Describe(const Message& message) {
  apache::rocketmq::v2::Message wire;
  wire.mutable_topic()->set_name(message.topic);
  return wire.GetDescriptor()->full_name() + " " + wire.ShortDebugString() + " " +
         grpc::health::v1::HealthCheckRequest::descriptor()->full_name();
}

}  // namespace rocketmq
