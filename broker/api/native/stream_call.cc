#include "broker/api/native/stream_call.h"

#include <google/protobuf/arena.h>

#include <deque>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "broker/api/grpc_call.h"
#include "common/units.h"

namespace escrow::api {
namespace {

constexpr int kMaxCommandsPerFrame = 16384;
// A frame is closed before it would pass this, unless it is empty.
constexpr std::size_t kFrameBytes = kMiB;

class StreamCall final : public GrpcCall {
 public:
  StreamCall(const RawMethod& method, Switchboard& switchboard)
      : GrpcCall(switchboard), method_(method) {
    method.source->AwaitStream(method, context(), stream_, ArrivalTag());
  }

  void Receive(Effect&& effect) override {
    if (outbox_.empty() || outbox_.back().charged_bytes + effect.charged_bytes > kFrameBytes) {
      outbox_.emplace_back();
    }
    Outgoing& last = outbox_.back();
    last.charged_bytes += effect.charged_bytes;
    if (auto* reply = std::get_if<v1::Reply>(&effect.message)) {
      last.frame.add_replies()->Swap(reply);
      --unanswered_;
    } else {
      last.frame.add_checks()->Swap(&std::get<v1::Check>(effect.message));
    }
  }

  void Flush() override {
    if (is_writing()) return;
    if (!outbox_.empty()) {
      bytes_in_flight_ = outbox_.front().charged_bytes;
      stream_.Write(ToBuffer(outbox_.front().frame), WriteTag(written_));
      outbox_.pop_front();
    } else if (ending_ && (unanswered_ == 0 || is_severed_)) {
      stream_.Finish(*ending_, WriteTag(finished_));
    }
  }

  void Resume() override {
    if (ending_) return;
    if (std::exchange(owes_read_, false)) {
      Flush();
      return ReadFrame();
    }
    if (inbox_ == nullptr) {
      if (!service().HasRoom(session())) return switchboard().WaitForRoom(session());
      if (const grpc::Status parsed = ParseFrame(); !parsed.ok()) {
        DropFrame();
        return End(parsed);
      }
    }
    for (; next_command_ < inbox_->commands_size(); ++next_command_) {
      if (!service().HasRoom(session())) return switchboard().WaitForRoom(session());
      ++unanswered_;
      service().Execute(session(), *inbox_->mutable_commands(next_command_));
    }
    // gRPC answers a read with a packet that widens the window, unless a write since the last frame
    // has carried that along. So if no other frame is near, the sync and its replies go first.
    owes_read_ = inbox_->alone();
    DropFrame();
    owes_read_ ? switchboard().WaitForRoom(session()) : ReadFrame();
  }

  void Drain() override { End(ShuttingDownStatus()); }
  void Sever(const std::string& reason) override {
    is_severed_ = true;
    ending_ ? Flush() : End(SeveredStatus(reason));
  }
  void Revoke() override { End(WithErrorTrailer(RevokedStatus())); }

 private:
  struct Outgoing {
    v1::ServerFrame frame;
    std::size_t charged_bytes = 0;
  };

  void Renew() override { new StreamCall(method_, switchboard()); }

  void Begin() override {
    if (!admitted().ok()) return End(WithErrorTrailer(admitted()));
    if (switchboard().is_draining()) return Drain();
    if (switchboard().AdmitStream(session())) return ReadFrame();
    End(TooManyStreamsStatus(switchboard()));
  }

  void ReadFrame() { stream_.Read(&incoming_, Tag(read_)); }

  // The bytes are kept until the last command has run, so that a frame that waits counts against
  // gRPC's memory quota.
  grpc::Status ParseFrame() {
    inbox_ = google::protobuf::Arena::CreateMessage<v1::ClientFrame>(&arena_);
    if (grpc::ByteBuffer shared = incoming_; !ParseBuffer(shared, *inbox_))
      return MalformedStatus();
    if (inbox_->commands_size() <= kMaxCommandsPerFrame) return grpc::Status::OK;
    return {grpc::StatusCode::INVALID_ARGUMENT,
            absl::StrCat("a frame has ", inbox_->commands_size(), " commands; send at most ",
                         kMaxCommandsPerFrame, " at once")};
  }

  void DropFrame() {
    incoming_.Clear();
    arena_.Reset();
    inbox_ = nullptr;
    next_command_ = 0;
  }

  void OnWritten(bool ok) {
    // Otherwise the stream is broken, and its end is on the way.
    if (!ok) return;
    OnWriteEnded();
    service().Sent(session(), bytes_in_flight_);
    Flush();
  }

  // Takes no more commands, and finishes once those taken are answered.
  void End(const grpc::Status& status) {
    if (ending_) return;
    ending_ = status;
    service().EndInput(session());
    Flush();
  }

  const RawMethod method_;
  RawStream stream_{&context()};
  grpc::ByteBuffer incoming_;
  google::protobuf::Arena arena_;
  // Null until the frame is parsed.
  v1::ClientFrame* inbox_ = nullptr;
  int next_command_ = 0;
  bool owes_read_ = false;
  std::size_t unanswered_ = 0;
  bool is_severed_ = false;
  std::deque<Outgoing> outbox_;
  std::size_t bytes_in_flight_ = 0;
  std::optional<grpc::Status> ending_;

  Completion read_ = Handler([this](bool ok) { ok ? Resume() : End(grpc::Status::OK); });
  Completion written_ = Handler([this](bool ok) { OnWritten(ok); });
  Completion finished_ = Handler([](bool /*ok*/) {});
};

}  // namespace

void ServeStreams(const RawMethod& method, Switchboard& switchboard) {
  new StreamCall(method, switchboard);
}

}  // namespace escrow::api
