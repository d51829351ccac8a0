// Cuts what a socket receives into frames, within the memory for requests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "broker/api/rocketmq/remoting/net/socket.h"
#include "broker/api/session_table.h"

namespace escrow::api::rocketmq::remoting {

// Between frames it holds no memory. It takes 8 KiB for any, and reserves what a larger one needs.
class FrameReader {
 public:
  enum class Result : std::uint8_t { kFrame, kAwaitsBytes, kAwaitsMemory, kEnded, kOversized };

  FrameReader(Socket& socket, SessionTable& sessions) : socket_(socket), sessions_(sessions) {}
  FrameReader(const FrameReader&) = delete;
  FrameReader& operator=(const FrameReader&) = delete;
  ~FrameReader() { Discard(); }

  void OnReady(bool has_hung_up) {
    may_read_ = true;
    has_hung_up_ |= has_hung_up;
  }
  // `frame` is what follows the length, and is valid until Pop(). A stranger has yet to make a
  // request that is admitted.
  Result Peek(bool is_stranger, absl::string_view& frame);
  void Pop();
  void Discard();

  std::size_t buffered_bytes() const { return end_ - begin_; }
  bool has_reserved() const { return reserved_ > 0; }

 private:
  // With its length. Just that, while it is unknown.
  std::size_t NextFrameBytes() const;
  bool MakeRoomFor(std::size_t frame_bytes, bool is_stranger);

  Socket& socket_;
  SessionTable& sessions_;
  std::unique_ptr<char[]> buffer_;  // NOLINT(*-c-arrays)
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t reserved_ = 0;
  bool may_read_ = true;
  bool has_hung_up_ = false;
};

}  // namespace escrow::api::rocketmq::remoting
