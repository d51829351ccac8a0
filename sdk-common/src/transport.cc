#include "sdk-common/src/transport.h"

#include <grpcpp/alarm.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <optional>
#include <utility>

#include "google/protobuf/message_lite.h"

namespace escrow::sdk {
namespace {

constexpr const char* kSessionMethod = "/escrow.v1.Broker/Session";
constexpr int kMaxFrameBytes = 16 << 20;
// The broker allows one ping in 5 s. Together these notice a dead broker within 15 s.
constexpr int kPingAfterMs = 7000;
constexpr int kPingTimeoutMs = 8000;

enum class Operation : std::uintptr_t { kWake = 1, kStart, kRead, kWrite, kFinish };

void* TagOf(Operation operation) { return reinterpret_cast<void*>(operation); }

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxFrameBytes);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingAfterMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // The session repeats requests itself, and knows which of them may have arrived.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetUserAgentPrefix("escrow-cpp/" ESCROW_VERSION);
  // With the scheme spelled out, a host named "unix" is still a host.
  return grpc::CreateCustomChannel("dns:///" + address, grpc::InsecureChannelCredentials(),
                                   arguments);
}

gpr_timespec ToTimespec(std::chrono::steady_clock::time_point until) {
  if (until == std::chrono::steady_clock::time_point::max()) {
    return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  }
  const std::chrono::nanoseconds left = until - std::chrono::steady_clock::now();
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_nanos(left.count(), GPR_TIMESPAN));
}

grpc::ByteBuffer ToBufferWithoutCopy(std::string bytes) {
  auto* owned = new std::string(std::move(bytes));
  const grpc::Slice slice(
      owned->data(), owned->size(), [](void* text) { delete static_cast<std::string*>(text); },
      owned);
  return {&slice, 1};
}

// Each stream has a new channel, so that gRPC's own slow back-off never delays a reconnect.
struct Stream {
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call;
  grpc::ByteBuffer incoming;
  grpc::Status status;
  std::string abort_cause;
  bool open = false;
  bool writing = false;
  bool finished = false;
};

}  // namespace

class Transport::Impl {
 public:
  Event Complete(Operation operation, bool ok) {
    switch (operation) {
      case Operation::kWake:
        return Event::kWoken;
      case Operation::kStart:
        if (!ok) return Finish();
        stream->open = stream->abort_cause.empty();
        Read();
        return stream->open ? Event::kOpened : Event::kNone;
      case Operation::kRead:
        return ok ? Event::kFrame : Finish();
      case Operation::kWrite:
        // After a failed write, the replies that are on their way are still read.
        stream->writing = false;
        stream->open = stream->open && ok;
        return EndIfIdle();
      case Operation::kFinish:
        stream->finished = true;
        return EndIfIdle();
    }
    return Event::kNone;
  }

  void Read() { stream->call->Read(&stream->incoming, TagOf(Operation::kRead)); }

  grpc::CompletionQueue queue;
  grpc::Alarm alarm;
  std::optional<Stream> stream;
  std::string end_cause;

 private:
  Event Finish() {
    stream->open = false;
    stream->call->Finish(&stream->status, TagOf(Operation::kFinish));
    return Event::kNone;
  }

  Event EndIfIdle() {
    if (!stream->finished || stream->writing) return Event::kNone;
    if (!stream->abort_cause.empty()) {
      end_cause = stream->abort_cause;
    } else if (stream->status.error_code() == grpc::StatusCode::UNIMPLEMENTED) {
      end_cause = "the server is not an Escrow broker";
    } else {
      end_cause = stream->status.ok() ? "the broker shut down" : stream->status.error_message();
    }
    stream.reset();
    return Event::kEnded;
  }
};

Transport::Transport() : impl_(std::make_unique<Impl>()) {}

Transport::~Transport() {
  impl_->queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (impl_->queue.Next(&tag, &ok)) {
  }
}

void Transport::Open(const std::string& address) {
  Stream& stream = impl_->stream.emplace();
  stream.call = grpc::GenericStub(NewChannel(address))
                    .PrepareCall(&stream.context, kSessionMethod, &impl_->queue);
  stream.call->StartCall(TagOf(Operation::kStart));
}

void Transport::Abort(std::string cause) {
  if (!has_stream() || !impl_->stream->abort_cause.empty()) return;
  impl_->stream->abort_cause = std::move(cause);
  impl_->stream->open = false;
  impl_->stream->context.TryCancel();
}

bool Transport::has_stream() const { return impl_->stream.has_value(); }

const std::string& Transport::end_cause() const { return impl_->end_cause; }

bool Transport::writable() const {
  return has_stream() && impl_->stream->open && !impl_->stream->writing;
}

void Transport::Write(std::string frame) {
  impl_->stream->writing = true;
  impl_->stream->call->Write(ToBufferWithoutCopy(std::move(frame)), TagOf(Operation::kWrite));
}

bool Transport::TakeFrame(google::protobuf::MessageLite& frame) {
  grpc::ByteBuffer bytes;
  bytes.Swap(&impl_->stream->incoming);
  impl_->Read();
  grpc::ProtoBufferReader reader(&bytes);
  return reader.status().ok() && frame.ParseFromZeroCopyStream(&reader);
}

Transport::Event Transport::Wait(std::chrono::steady_clock::time_point until) {
  void* tag = nullptr;
  bool ok = false;
  if (impl_->queue.AsyncNext(&tag, &ok, ToTimespec(until)) != grpc::CompletionQueue::GOT_EVENT) {
    return Event::kNone;
  }
  return impl_->Complete(static_cast<Operation>(reinterpret_cast<std::uintptr_t>(tag)), ok);
}

void Transport::Wake() {
  // A deadline of "now" would be rounded up to a millisecond, and go through gRPC's timer thread.
  impl_->alarm.Set(&impl_->queue, gpr_inf_past(GPR_CLOCK_MONOTONIC), TagOf(Operation::kWake));
}

}  // namespace escrow::sdk
