// Calls as bytes, for clients that send what no stub would, or that read nothing.
#pragma once

#include <memory>
#include <string>

#include "tests/broker/access/fixture.h"
#include "tests/broker/rocketmq/raw_client.h"

namespace escrow::testing {

inline const std::string kSession = "/escrow.v1.Broker/Session";
inline const std::string kRocketMq = "/apache.rocketmq.v2.MessagingService/";

// Its windows stay at 64 KiB, so the broker is left with what is not read.
inline std::shared_ptr<grpc::Channel> NarrowChannelTo(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  auto channel = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  channel->WaitForConnected(std::chrono::system_clock::now() + kPatience);
  return channel;
}

// Of any method: on the wire, each is a stream both ways.
class RawCall {
 public:
  RawCall(const std::shared_ptr<grpc::Channel>& channel, const std::string& path,
          const std::string& request, const Headers& headers = {{"x-mq-client-id", "raw"}})
      : context_(headers),
        stream_(grpc::internal::ClientReaderWriterFactory<Bytes, Bytes>::Create(
            channel.get(), {path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING}, &context_)) {
    const grpc::Slice slice(request);
    stream_->Write(Bytes(&slice, 1));
  }
  RawCall(const RawCall&) = delete;
  RawCall& operator=(const RawCall&) = delete;
  ~RawCall() { context_.TryCancel(); }

  grpc::Status Finish() {
    stream_->WritesDone();
    for (Bytes unread; stream_->Read(&unread);) {
    }
    return stream_->Finish();
  }

 private:
  using Bytes = grpc::ByteBuffer;

  SignedContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<Bytes, Bytes>> stream_;
};

template <typename Message>
std::string WireOf(const std::string& text) {
  return FromText<Message>(text).SerializeAsString();
}

}  // namespace escrow::testing
