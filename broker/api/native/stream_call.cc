#include "broker/api/native/stream_call.h"

#include <google/protobuf/arena.h>

#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "broker/api/grpc/call.h"
#include "common/units.h"

namespace escrow::api {
namespace {

constexpr int kMaxCommandsPerFrame = 16384;
// A frame is closed before it would pass this, unless it is empty.
constexpr std::size_t kFrameBytes = kMiB;
// A small reply takes many times its bytes until it is serialized.
constexpr int kMaxUnserializedReplies = 512;

class StreamCall final : public GrpcCall {
 public:
  StreamCall(const RawMethod& method, SessionTable& sessions)
      : GrpcCall(sessions), method_(method) {
    method.source->AwaitStream(method, context(), stream_, ArrivalTag());
  }

  void Receive(Effect&& effect) override {
    if (outbox_.empty() || outbox_.back().charged_bytes + effect.charged_bytes > kFrameBytes) {
      Serialize();
      outbox_.emplace_back();
    } else if (newest_.replies_size() >= kMaxUnserializedReplies) {
      Serialize();
    }
    outbox_.back().charged_bytes += effect.charged_bytes;
    if (effect.charged_bytes == 0) ++uncharged_replies_;
    if (auto* reply = std::get_if<v1::Reply>(&effect.message)) {
      newest_.add_replies()->Swap(reply);
      --unanswered_;
    } else {
      newest_.add_checks()->Swap(&std::get<v1::Check>(effect.message));
    }
  }

  void Flush() override {
    if (is_writing()) return;
    if (!outbox_.empty()) {
      bytes_in_flight_ = outbox_.front().charged_bytes;
      if (outbox_.size() == 1) Serialize();
      const std::vector<grpc::Slice>& pieces = outbox_.front().pieces;
      stream_.Write(grpc::ByteBuffer(pieces.data(), pieces.size()), WriteTag(written_));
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
    if (!HasRoom()) return Wait();
    // A frame that has to wait is parsed anew afterwards. Meanwhile only its bytes are kept, which
    // count against gRPC's memory quota.
    google::protobuf::Arena arena;
    auto& frame = *v1::ClientFrame::default_instance().New(&arena);
    if (const grpc::Status parsed = ParseFrame(frame); !parsed.ok()) {
      DropFrame();
      return End(parsed);
    }
    for (; next_command_ < frame.commands_size(); ++next_command_) {
      if (!HasRoom()) return Wait();
      ++unanswered_;
      Execute(*frame.mutable_commands(next_command_));
    }
    // gRPC answers a read with a packet that widens the window, unless a write since the last frame
    // has carried that along. So if no other frame is near, the sync and its replies go first.
    owes_read_ = frame.alone();
    DropFrame();
    owes_read_ ? sessions().WaitForRoom(session()) : ReadFrame();
  }

  void Drain() override { End(ShuttingDownStatus()); }
  void Sever(const std::string& reason) override {
    is_severed_ = true;
    ending_ ? Flush() : End(SeveredStatus(reason));
  }
  void Revoke() override { End(WithErrorTrailer(RevokedStatus())); }

 private:
  struct Outgoing {
    // Protobuf reads them as one frame.
    std::vector<grpc::Slice> pieces;
    std::size_t charged_bytes = 0;
  };

  void AwaitNextCall() override { new StreamCall(method_, sessions()); }

  void Begin() override {
    if (!admitted().ok()) return End(WithErrorTrailer(admitted()));
    if (sessions().is_draining()) return Drain();
    const grpc::Status counted = AdmitStream();
    counted.ok() ? ReadFrame() : End(counted);
  }

  void ReadFrame() { stream_.Read(&incoming_, Tag(read_)); }

  // The service does not know of the refusals that a quota has made.
  bool HasRoom() {
    if (outbox_.empty()) uncharged_replies_ = 0;
    return uncharged_replies_ < kMaxUnserializedReplies && service().HasRoom(session());
  }

  void Wait() {
    awaits_write_ = uncharged_replies_ >= kMaxUnserializedReplies;
    if (!awaits_write_) sessions().WaitForRoom(session());
  }

  void Serialize() {
    if (newest_.replies().empty() && newest_.checks().empty()) return;
    outbox_.back().pieces.push_back(ToSlice(std::exchange(newest_, {})));
  }

  grpc::Status ParseFrame(v1::ClientFrame& frame) {
    grpc::ByteBuffer shared = incoming_;
    if (grpc::Status parsed = ParseRequest(shared, frame); !parsed.ok()) return parsed;
    if (frame.commands_size() <= kMaxCommandsPerFrame) return grpc::Status::OK;
    return {grpc::StatusCode::INVALID_ARGUMENT,
            absl::StrCat("a frame has ", frame.commands_size(), " commands; send at most ",
                         kMaxCommandsPerFrame, " at once")};
  }

  void DropFrame() {
    incoming_.Clear();
    next_command_ = 0;
  }

  void OnWritten(bool ok) {
    // Otherwise the stream is broken, and its end is on the way.
    if (!ok) return;
    OnWriteEnded();
    sessions().Sent(session(), bytes_in_flight_);
    Flush();
    if (std::exchange(awaits_write_, false)) sessions().WaitForRoom(session());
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
  int next_command_ = 0;
  bool owes_read_ = false;
  int uncharged_replies_ = 0;
  bool awaits_write_ = false;
  std::size_t unanswered_ = 0;
  bool is_severed_ = false;
  std::deque<Outgoing> outbox_;
  // The rest of the last of those.
  v1::ServerFrame newest_;
  std::size_t bytes_in_flight_ = 0;
  std::optional<grpc::Status> ending_;

  Completion read_ = Handler([this](bool ok) { ok ? Resume() : End(grpc::Status::OK); });
  Completion written_ = Handler([this](bool ok) { OnWritten(ok); });
  Completion finished_ = Handler([](bool /*ok*/) {});
};

}  // namespace

void ServeStreams(const RawMethod& method, SessionTable& sessions) {
  new StreamCall(method, sessions);
}

}  // namespace escrow::api
