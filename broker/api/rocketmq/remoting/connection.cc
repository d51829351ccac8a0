#include "broker/api/rocketmq/remoting/connection.h"

#include <glog/logging.h>

#include "broker/api/rocketmq/remoting/handlers/handlers.h"

namespace escrow::api::rocketmq::remoting {
namespace {

// From the first byte to the first request that is admitted.
constexpr core::Millis kTimeToBeAdmitted = std::chrono::seconds(10);
// Clients send a heartbeat, or ask for routes, every 30 seconds.
constexpr core::Millis kLongestSilence = std::chrono::minutes(2);
constexpr core::Millis kTimeForFrame = std::chrono::seconds(30);
// Within a frame whose memory others wait for.
constexpr core::Millis kPauseUnderPressure = std::chrono::seconds(2);
// For the core to take the last requests, which may mean waiting for a new leader.
constexpr core::Millis kTimeToFinish = std::chrono::minutes(1);
// The bytes that one connection may have served before the others get their turn.
constexpr std::size_t kWorkPerTurn = 256 * kKiB;
constexpr std::size_t kWorkPerRequest = 512;

}  // namespace

Connection::Connection(DoorContext& door, ConnectionId id, std::unique_ptr<Socket> socket)
    : door_(door),
      id_(id),
      socket_(std::move(socket)),
      reader_(*socket_, door.sessions),
      writer_(*socket_, door.sessions, [this] { door_.to_flush.push_back(id_); }),
      session_(door, id, *socket_, writer_, [this] { Run(); }),
      opened_at_(door.clock().steady) {}

void Connection::OnReady(bool has_hung_up) {
  reader_.OnReady(has_hung_up);
  if (!writer_.is_empty()) writer_.RequestFlush();
  Run();
}

void Connection::Run() {
  session_.RunDueTasks();
  if (session_.has_input_ended()) return;
  awaits_bytes_ = false;
  for (std::size_t work = 0; ServeNextFrame(work);) {
    if (work >= kWorkPerTurn) return session_.Wake();
  }
}

bool Connection::ServeNextFrame(std::size_t& work) {
  awaits_flush_ = writer_.is_overfull();
  if (awaits_flush_ || awaits_memory_) return false;
  absl::string_view bytes;
  switch (reader_.Peek(!session_.is_open(), bytes)) {
    case FrameReader::Result::kFrame:
      break;
    case FrameReader::Result::kAwaitsBytes:
      awaits_bytes_ = true;
      return false;
    case FrameReader::Result::kAwaitsMemory:
      awaits_memory_ = true;
      door_.awaiting_memory.push_back(id_);
      return false;
    case FrameReader::Result::kEnded:
      EndInput();
      return false;
    case FrameReader::Result::kOversized:
      Close(absl::StrCat("a frame is over the limit of ", FormatByteSize(kMaxFrameBytes)));
      return false;
  }
  if (!session_.HasRoom()) return false;
  if (const absl::Status decoded = door_.decoder.Decode(bytes); !decoded.ok()) {
    Close(decoded.message());
    return false;
  }
  const Frame& frame = door_.decoder.frame();
  Request request{frame, session_, producers_, consumers_};
  if (!frame.is_reply() && (frame.is_one_way() || !writer_.is_broken())) Serve(request);
  work += kWorkPerRequest + bytes.size() + request.expanded_bytes;
  has_served_since_sweep_ = true;
  reader_.Pop();
  return true;
}

void Connection::Flush() {
  writer_.Flush();
  if ((awaits_flush_ && !writer_.is_overfull()) || IsFinished()) session_.Wake();
}

void Connection::Sweep(core::Deadline now, bool lacks_memory) {
  if (session_.has_input_ended() || writer_.is_broken()) {
    if (!closing_since_) closing_since_ = now;
    has_given_up_ = !session_.is_open() || now - *closing_since_ >= kTimeToFinish;
    if (has_given_up_) session_.Wake();
    return;
  }
  const std::size_t buffered = reader_.buffered_bytes();
  const std::size_t before = std::exchange(buffered_at_sweep_, buffered);
  // A frame's time begins with its first byte, and stands still while the broker keeps it waiting.
  if (std::exchange(has_served_since_sweep_, false) || !awaits_bytes_ ||
      (before == 0 && buffered > 0)) {
    served_at_ = heard_at_ = now;
  }
  if (buffered != before) heard_at_ = now;

  if (!session_.is_open() && now - opened_at_ >= kTimeToBeAdmitted) return session_.Drop();
  if (buffered == 0) {
    if (now - served_at_ >= kLongestSilence) session_.Drop();
  } else if (now - served_at_ >= kTimeForFrame ||
             (lacks_memory && reader_.has_reserved() && now - heard_at_ >= kPauseUnderPressure)) {
    Close("the rest of a frame has not come in time");
  }
}

void Connection::Drain() {
  socket_->EndReading();
  reader_.OnReady(/*has_hung_up=*/true);
  session_.Wake();
}

bool Connection::IsFinished() const {
  return has_given_up_ || (session_.has_input_ended() && session_.is_idle() && writer_.is_empty());
}

void Connection::EndInput() {
  reader_.Discard();
  producers_.Clear();
  consumers_.FlushCommits();
  session_.EndInput();
}

// The requests before the one at fault still get their replies.
void Connection::Close(absl::string_view cause) {
  LOG_EVERY_T(WARNING, 10) << "Closing the Remoting connection from " << session_.peer().ToString()
                           << ": " << cause;
  EndInput();
}

}  // namespace escrow::api::rocketmq::remoting
