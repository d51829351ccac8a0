// One TCP connection that speaks RocketMQ's Remoting protocol, and blocks only while it connects.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/remoting/codes.h"
#include "common/remoting/frame.h"
#include "tools/launcher/descriptor.h"

namespace escrow::bench {

namespace remoting = api::rocketmq::remoting;

class RemotingLink {
 public:
  static absl::StatusOr<RemotingLink> Connect(const std::string& address,
                                              std::chrono::milliseconds timeout);

  // These only queue the request, with the JSON header that is the Java client's default.
  void Ask(remoting::RequestCode code, std::int32_t opaque, remoting::Fields fields,
           absl::string_view body = {});
  void TellOneWay(remoting::RequestCode code, remoting::Fields fields);

  // Writes as much as the socket takes.
  absl::Status Flush();
  // Reads once, and passes on each reply that is now whole. The broker's own requests are dropped.
  absl::Status Receive(remoting::FrameDecoder& decoder,
                       absl::FunctionRef<absl::Status(const remoting::Frame&)> on_reply);

  int fd() const { return socket_.get(); }
  bool has_unsent() const { return !out_.empty(); }

 private:
  explicit RemotingLink(launcher::Descriptor socket) : socket_(std::move(socket)) {}

  launcher::Descriptor socket_;
  std::string out_;
  // Of `out_`.
  std::size_t sent_ = 0;
  std::string in_;
};

}  // namespace escrow::bench
