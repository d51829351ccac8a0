#include "broker/api/rocketmq/remoting/net/frame_reader.h"

#include <algorithm>
#include <utility>

#include "common/remoting/bytes.h"
#include "common/remoting/frame.h"

namespace escrow::api::rocketmq::remoting {
namespace {

constexpr std::size_t kSmallBufferBytes = 8 * kKiB;

}  // namespace

FrameReader::Result FrameReader::Peek(bool is_stranger, absl::string_view& frame) {
  for (;;) {
    const std::size_t needed = NextFrameBytes();
    if (needed > kMaxFrameBytes) return Result::kOversized;
    if (buffered_bytes() >= needed) {
      frame = {&buffer_[begin_] + kLengthBytes, needed - kLengthBytes};
      return Result::kFrame;
    }
    if (!may_read_) {
      if (buffered_bytes() == 0) Discard();
      return Result::kAwaitsBytes;
    }
    if (!MakeRoomFor(needed, is_stranger)) return Result::kAwaitsMemory;
    const std::size_t room = capacity_ - end_;
    const std::optional<std::size_t> size = socket_.Read({&buffer_[end_], room});
    if (!size) return Result::kEnded;
    end_ += *size;
    // A short read has emptied the socket, which saves asking again. TLS gives a record at a time.
    may_read_ = *size == room || (*size > 0 && (socket_.is_tls() || has_hung_up_));
  }
}

void FrameReader::Pop() {
  begin_ += NextFrameBytes();
  if (has_reserved()) Discard();
}

void FrameReader::Discard() {
  if (has_reserved()) sessions_.ReleaseFrame(std::exchange(reserved_, 0));
  buffer_.reset();
  capacity_ = begin_ = end_ = 0;
}

std::size_t FrameReader::NextFrameBytes() const {
  if (buffered_bytes() < kLengthBytes) return kLengthBytes;
  return kLengthBytes + ByteReader({&buffer_[begin_], kLengthBytes}).Read<std::uint32_t>();
}

// A large frame gets a buffer of just its size, so nothing follows it there.
bool FrameReader::MakeRoomFor(std::size_t frame_bytes, bool is_stranger) {
  char* const first = buffer_.get() + begin_;
  const std::size_t size = buffered_bytes();
  if (frame_bytes > capacity_) {
    if (frame_bytes > kSmallBufferBytes) {
      if (!sessions_.ReserveFrame(frame_bytes, is_stranger)) return false;
      reserved_ = frame_bytes;
    }
    capacity_ = std::max(frame_bytes, kSmallBufferBytes);
    auto larger = std::make_unique_for_overwrite<char[]>(capacity_);  // NOLINT(*-c-arrays)
    std::copy_n(first, size, larger.get());
    buffer_ = std::move(larger);
  } else if (begin_ > 0) {
    std::copy(first, first + size, buffer_.get());
  }
  begin_ = 0;
  end_ = size;
  return true;
}

}  // namespace escrow::api::rocketmq::remoting
