#include "broker/host/cluster/link.h"

#include "broker/api/grpc/call.h"
#include "broker/host/os/clock.h"
#include "common/status_macros.h"

namespace escrow::host {
namespace {

constexpr core::Millis kLinkHandshakeTime = std::chrono::seconds(5);
constexpr core::Millis kLinkClosingTime = std::chrono::seconds(1);
constexpr core::Millis kLongestReadDelay(2);
constexpr std::size_t kLargestHello = kKiB;

}  // namespace

api::Completion Link::Handler(api::Completion handler) {
  return [this, handler = std::move(handler)](bool ok) mutable {
    --tags_out_;
    handler(ok);
  };
}

void* Link::Tag(api::Completion& completion) {
  ++tags_out_;
  return &completion;
}

void* Link::WriteTag() {
  is_writing_ = true;
  has_asked_for_poll_ = false;
  return Tag(written_);
}

void Link::Begin() {
  has_begun_ = true;
  give_up_at_ = Now().steady + kLinkHandshakeTime;
  StartRead(incoming_, Tag(read_));
}

void Link::Send(peers::PeerMessage message) {
  lockstep_.OnSend(message);
  chunker_.Add(std::move(message));
}

void Link::ReadIfOwed() {
  if (std::exchange(read_due_at_, core::kNever) != core::kNever) StartRead(incoming_, Tag(read_));
}

void Link::Flush() {
  if (is_writing_ || !may_write_) return;
  if (hello_) {
    peers::Chunk chunk;
    *chunk.mutable_hello() = *std::exchange(hello_, std::nullopt);
    chunk.mutable_hello()->set_reports_bulk(true);
    StartWrite(api::ToBuffer(chunk), WriteTag());
  } else if (is_authenticated_ && chunker_.has_chunk()) {
    StartWrite(api::ToBuffer(chunker_.NextChunk()), WriteTag());
    ReadIfOwed();
  } else if (is_authenticated_ && is_closing_) {
    may_write_ = false;
    StartLastWrite(WriteTag());
  }
}

void Link::OnWritten(bool ok) {
  is_writing_ = false;
  // The read fails too, and tells why.
  may_write_ &= ok;
  Flush();
}

bool Link::NeedsPoll() {
  return is_writing_ && is_authenticated_ && chunker_.has_chunk() &&
         !std::exchange(has_asked_for_poll_, true);
}

void Link::OnRead(bool ok) {
  if (!ok) return OnInputEnded();
  peers::Chunk chunk;
  if (const absl::Status taken = Take(chunk); !taken.ok())
    return Abort(std::string(taken.message()));
  if (lockstep_.IsOwnTurnAfter(chunk) && !is_closing_) {
    read_due_at_ = Now().steady + kLongestReadDelay;
  } else {
    StartRead(incoming_, Tag(read_));
  }
  for (peers::PeerMessage& message : *chunk.mutable_messages()) {
    if (is_reported_) node_.OnMessage(id_, message);
  }
}

absl::Status Link::Take(peers::Chunk& chunk) {
  const bool fits = is_authenticated_ || incoming_.Length() <= kLargestHello;
  if (!fits || !api::ParseBuffer(incoming_, chunk) ||
      (is_authenticated_ && !assembler_.Assemble(chunk))) {
    return absl::InvalidArgumentError("it has sent what cannot be read");
  }
  if (is_authenticated_) {
    chunker_.OnRead(chunk);
    return absl::OkStatus();
  }
  ESCROW_RETURN_IF_ERROR(OnHello(chunk.hello()));
  is_authenticated_ = true;
  if (chunk.hello().reports_bulk()) chunker_.PaceBulk();
  give_up_at_ = core::kNever;
  return absl::OkStatus();
}

void Link::Close() {
  is_reported_ = false;
  ReadIfOwed();
  if (!has_begun_ || std::exchange(is_closing_, true)) return;
  if (!is_authenticated_) return Abort("");
  give_up_at_ = Now().steady + kLinkClosingTime;
  chunker_.EndInput();
  Flush();
}

void Link::Tick(core::Deadline now) {
  if (now >= read_due_at_) ReadIfOwed();
  if (now >= give_up_at_) Abort("it has not answered for " + FormatDuration(kLinkHandshakeTime));
}

void Link::Abort(const std::string& reason) {
  may_write_ = false;
  is_closing_ = true;
  give_up_at_ = core::kNever;
  Cancel();
  Report(reason);
}

void Link::Report(const std::string& reason) {
  if (std::exchange(is_reported_, false)) node_.OnLinkClosed(id_, reason);
}

}  // namespace escrow::host
