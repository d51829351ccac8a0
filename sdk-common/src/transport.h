// The SDKs' only use of gRPC: one Session stream at a time, driven from a completion queue.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace escrow::sdk {

// `Wake` may be called from any thread; everything else belongs to the I/O thread.
class Transport {
 public:
  enum class Event : std::uint8_t {
    // The time ran out, or something happened that needs no action.
    kNone,
    kWoken,
    // The stream takes its first write.
    kOpened,
    // A frame has arrived; call `TakeFrame`.
    kFrame,
    // The stream is over, whether or not it ever opened. See `end_cause`.
    kEnded,
  };

  Transport();
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  // No stream may be left.
  ~Transport();

  // Starts a stream on a connection of its own. The previous one must have ended.
  void Open(const std::string& address);
  // Makes the stream end soon, with `cause` as its `end_cause`.
  void Abort(std::string cause);
  bool has_stream() const;
  const std::string& end_cause() const;

  // Whether the stream is open, with no write in flight.
  bool writable() const;
  void Write(std::string frame);

  // Parses the frame that has arrived, and asks for the next.
  bool TakeFrame(google::protobuf::MessageLite& frame);

  Event Wait(std::chrono::steady_clock::time_point until);

  // Makes `Wait` give `kWoken`. It may not be called again before that.
  void Wake();

 private:
  class Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace escrow::sdk
