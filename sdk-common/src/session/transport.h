// What carries a client's frames: one Session stream at a time.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "escrow/connection_options.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace escrow::sdk {

// It brings the I/O thread, on which its owner takes turns. `Start`, `Join` and the two ways to
// wake are for other threads; everything else belongs to the turns.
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

  // Acts on an event. Gives when to be called again at the latest, or nothing once the owner is
  // done and has no stream left.
  using Turn = std::function<std::optional<std::chrono::steady_clock::time_point>(Event)>;

  // If it was started, it has been joined.
  virtual ~Transport() = default;

  // Gives the first turn, with `kNone`. Turns never overlap.
  virtual void Start(Turn turn) = 0;
  // Waits for the end of the last turn.
  virtual void Join() = 0;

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

  // Brings a turn with `kWoken`. It may not be called again before that.
  virtual void Wake() = 0;
  // Either runs `work` on this thread as if it were a turn, or wakes.
  virtual void RunHereOrWake(absl::FunctionRef<void()> /*work*/) { Wake(); }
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
