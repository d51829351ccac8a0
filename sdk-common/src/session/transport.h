// What carries a client's frames: one Session stream at a time.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "escrow/connection_options.h"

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

  // No stream may be left.
  virtual ~Transport() = default;

  // Starts a stream on a connection of its own. The previous one must have ended.
  virtual void Open(const std::string& address) = 0;
  // Makes the stream end soon, with `cause` as its `end_cause`.
  virtual void Abort(std::string cause) = 0;
  virtual bool has_stream() const = 0;
  virtual const std::string& end_cause() const = 0;
  // Whether the broker ended it because of the client's credentials.
  virtual bool was_turned_away() const { return false; }

  // Whether the stream is open, with no write in flight.
  virtual bool writable() const = 0;
  virtual void Write(std::string frame) = 0;

  // Parses the frame that has arrived, and asks for the next.
  virtual bool TakeFrame(google::protobuf::MessageLite& frame) = 0;
  // Requests that will never be answered, and need not be waited for. Only the test kit knows any.
  virtual std::vector<std::uint64_t> TakeLost() { return {}; }

  virtual Event Wait(std::chrono::steady_clock::time_point until) = 0;

  // Makes `Wait` give `kWoken`. It may not be called again before that.
  virtual void Wake() = 0;
};

// Stands in for the network. See `ConnectionOptions`.
class Network {
 public:
  virtual ~Network() = default;

  virtual std::unique_ptr<Transport> NewTransport() = 0;
};

// With several `addresses` to choose from, it gives up on a silent broker sooner.
std::unique_ptr<Transport> NewGrpcTransport(const ConnectionOptions& options,
                                            std::size_t addresses);

}  // namespace escrow::sdk
