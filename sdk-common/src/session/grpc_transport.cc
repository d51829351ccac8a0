#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/support/channel_arguments.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <memory>
#include <optional>
#include <utility>

#include "google/protobuf/message_lite.h"
#include "sdk-common/src/credentials.h"
#include "sdk-common/src/session/io_loop.h"
#include "sdk-common/src/session/transport.h"

namespace escrow::sdk {
namespace {

constexpr const char* kSessionMethod = "/escrow.v1.Broker/Session";
constexpr int kMaxFrameBytes = 16 << 20;

// Together these notice a silent broker.
struct Pings {
  int after_ms;
  int timeout_ms;
};
constexpr Pings kPatientPings{.after_ms = 7000, .timeout_ms = 8000};
// With another address to go to, about as long as a cluster takes to replace its leader.
constexpr Pings kEagerPings{.after_ms = 1000, .timeout_ms = 3000};

grpc::ChannelArguments StreamArguments(Pings pings) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxFrameBytes);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, pings.after_ms);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, pings.timeout_ms);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // The session repeats requests itself, and knows which of them may have arrived.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetUserAgentPrefix("escrow-cpp/" ESCROW_VERSION);
  return arguments;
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
  bool owes_read = false;
  bool finished = false;
};

class GrpcTransport final : public Transport {
 public:
  GrpcTransport(ConnectionOptions options, Pings pings)
      : options_(std::move(options)), pings_(pings), credentials_(options_.tls) {}

  void Start(Turn turn) override {
    turn_ = std::move(turn);
    loop_->Add(client_);
  }

  void Join() override {
    loop_->Join(client_);
    // A closed client keeps no thread, so that the process may fork.
    loop_.reset();
  }

  void Open(const std::string& address) override {
    // While a file is being replaced, what was read before serves.
    if (absl::StatusOr<Credentials> fresh = Credentials::Load(options_); fresh.ok())
      credentials_ = *std::move(fresh);
    Stream& stream = stream_.emplace();
    credentials_.Sign(stream.context);
    stream.call = grpc::GenericStub(credentials_.NewChannel(address, StreamArguments(pings_)))
                      .PrepareCall(&stream.context, kSessionMethod, &loop_->queue());
    stream.call->StartCall(&started_);
  }

  void Abort(std::string cause) override {
    if (!has_stream() || !stream_->abort_cause.empty()) return;
    stream_->abort_cause = std::move(cause);
    stream_->open = false;
    stream_->context.TryCancel();
  }

  bool has_stream() const override { return stream_.has_value(); }

  const std::string& end_cause() const override { return end_cause_; }

  bool was_turned_away() const override { return was_turned_away_; }

  bool writable() const override { return has_stream() && stream_->open && !stream_->writing; }

  void Write(std::string frame) override {
    stream_->writing = true;
    stream_->call->Write(ToBufferWithoutCopy(std::move(frame)), &written_);
  }

  bool TakeFrame(google::protobuf::MessageLite& frame) override {
    grpc::ByteBuffer bytes;
    bytes.Swap(&stream_->incoming);
    stream_->owes_read = true;
    grpc::ProtoBufferReader reader(&bytes);
    return reader.status().ok() && frame.ParseFromZeroCopyStream(&reader);
  }

  void Wake() override {
    if (const std::shared_ptr<IoLoop> loop = loop_to_wake_.lock()) loop->Wake(client_);
  }

  void RunHereOrWake(absl::FunctionRef<void()> work) override {
    if (const std::shared_ptr<IoLoop> loop = loop_to_wake_.lock()) {
      loop->RunHereOrWake(client_, work);
    }
  }

 private:
  using Cause = IoLoop::Cause;

  std::optional<IoLoop::Time> TakeTurn(Cause cause, bool ok) {
    const std::optional<IoLoop::Time> due = turn_(Complete(cause, ok));
    // Not sooner: gRPC answers a read with a packet that widens the window, unless a write since
    // the last frame has carried that along.
    if (has_stream() && std::exchange(stream_->owes_read, false)) Read();
    return due;
  }

  Event Complete(Cause cause, bool ok) {
    switch (cause) {
      case Cause::kTime:
        return Event::kNone;
      case Cause::kWoken:
        return Event::kWoken;
      case Cause::kStarted:
        if (!ok) return Finish();
        stream_->open = stream_->abort_cause.empty();
        Read();
        return stream_->open ? Event::kOpened : Event::kNone;
      case Cause::kRead:
        return ok ? Event::kFrame : Finish();
      case Cause::kWritten:
        // After a failed write, the replies that are on their way are still read.
        stream_->writing = false;
        stream_->open = stream_->open && ok;
        return EndIfIdle();
      case Cause::kFinished:
        stream_->finished = true;
        return EndIfIdle();
    }
    return Event::kNone;
  }

  void Read() { stream_->call->Read(&stream_->incoming, &read_); }

  Event Finish() {
    stream_->open = false;
    stream_->call->Finish(&stream_->status, &finished_);
    return Event::kNone;
  }

  Event EndIfIdle() {
    if (!stream_->finished || stream_->writing) return Event::kNone;
    was_turned_away_ = stream_->status.error_code() == grpc::StatusCode::UNAUTHENTICATED;
    if (!stream_->abort_cause.empty()) {
      end_cause_ = stream_->abort_cause;
    } else if (stream_->status.error_code() == grpc::StatusCode::UNIMPLEMENTED) {
      end_cause_ = "the server is not an Escrow broker";
    } else {
      end_cause_ = stream_->status.ok() ? "the broker shut down" : stream_->status.error_message();
    }
    stream_.reset();
    return Event::kEnded;
  }

  const ConnectionOptions options_;
  const Pings pings_;
  Credentials credentials_;
  std::shared_ptr<IoLoop> loop_ = IoLoop::Shared();
  // A wake may race with `Join`.
  const std::weak_ptr<IoLoop> loop_to_wake_ = loop_;
  Turn turn_;
  IoLoop::Client client_{[this](Cause cause, bool ok) { return TakeTurn(cause, ok); }};
  IoLoop::Tag started_{&client_, Cause::kStarted};
  IoLoop::Tag read_{&client_, Cause::kRead};
  IoLoop::Tag written_{&client_, Cause::kWritten};
  IoLoop::Tag finished_{&client_, Cause::kFinished};
  std::optional<Stream> stream_;
  std::string end_cause_;
  bool was_turned_away_ = false;
};

}  // namespace

std::unique_ptr<Transport> NewGrpcTransport(const ConnectionOptions& options,
                                            std::size_t addresses) {
  return std::make_unique<GrpcTransport>(options, addresses > 1 ? kEagerPings : kPatientPings);
}

}  // namespace escrow::sdk
