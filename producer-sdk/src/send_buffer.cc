#include "producer-sdk/src/send_buffer.h"

#include "absl/strings/str_cat.h"
#include "common/units.h"
#include "sdk-common/src/failure.h"

namespace escrow::sdk {

absl::Status SendBuffer::TryReserve(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  return Admit(bytes, line_.empty() && HasRoom(bytes));
}

absl::Status SendBuffer::Reserve(std::size_t bytes, Clock::time_point deadline) {
  std::condition_variable turn;
  std::unique_lock lock(mutex_);
  line_.push_back(&turn);
  const bool may_enter = turn.wait_until(
      lock, deadline, [&] { return closed_ || (line_.front() == &turn && HasRoom(bytes)); });
  std::erase(line_, &turn);
  WakeNextInLine();
  return Admit(bytes, may_enter);
}

void SendBuffer::Release(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  --requests_;
  bytes_ -= bytes;
  WakeNextInLine();
}

void SendBuffer::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  WakeNextInLine();
}

bool SendBuffer::HasRoom(std::size_t bytes) const {
  return requests_ == 0 || (requests_ < max_requests_ && bytes_ + bytes <= max_bytes_);
}

absl::Status SendBuffer::Admit(std::size_t bytes, bool may_enter) {
  if (closed_)
    return Failure(ErrorKind::kClosed, "the producer has been closed; connect a new one");
  if (!may_enter) {
    return Failure(ErrorKind::kBufferFull,
                   absl::StrCat("the send buffer is full, with ", requests_,
                                " unanswered request(s) of ", FormatByteSize(bytes_),
                                "; wait for some to finish, or raise max_buffered_requests and "
                                "max_buffered_bytes"));
  }
  ++requests_;
  bytes_ += bytes;
  return absl::OkStatus();
}

void SendBuffer::WakeNextInLine() {
  if (!line_.empty()) line_.front()->notify_one();
}

}  // namespace escrow::sdk
