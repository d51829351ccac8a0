// What a node's outgoing connections share.
#pragma once

#include <grpcpp/grpcpp.h>

#include <memory>
#include <string>

#include "common/units.h"

namespace escrow::host {

// With a connection of its own, so that it neither inherits one that hangs nor waits out gRPC's
// back-off. A call on it fails at once if nobody listens.
inline std::shared_ptr<grpc::Channel> NewChannel(
    const std::string& address, const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetMaxReceiveMessageSize(4 * kMiB);
  return grpc::CreateCustomChannel("dns:///" + address, credentials, arguments);
}

// The other side's words, fit for a log line and a Protobuf string.
inline std::string ReasonOf(const grpc::Status& status) {
  constexpr std::size_t kLongest = 400;
  std::string reason = status.error_message().substr(0, kLongest);
  for (char& c : reason) c = c >= ' ' && c <= '~' ? c : '?';
  return reason;
}

}  // namespace escrow::host
