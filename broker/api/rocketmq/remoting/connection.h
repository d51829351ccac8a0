// One client's connection, from its first byte to its last reply.
#pragma once

#include <memory>
#include <optional>

#include "broker/api/rocketmq/remoting/consumers.h"
#include "broker/api/rocketmq/remoting/net/frame_reader.h"
#include "broker/api/rocketmq/remoting/producers.h"
#include "broker/api/rocketmq/remoting/session.h"

namespace escrow::api::rocketmq::remoting {

// A decision gets no reply, so its client never repeats it. Under load, requests therefore wait in
// the socket and are not thrown away. However the socket ends, the one-way requests that have
// arrived are served, and the connection stays until the core has taken them.
class Connection {
 public:
  Connection(DoorContext& door, ConnectionId id, std::unique_ptr<Socket> socket);

  void OnReady(bool has_hung_up);
  // Serves what has arrived and what is due, as far as there is room.
  void Run();
  void Flush();
  void EndWaitForMemory() { awaits_memory_ = false; }
  // Enforces the time-outs. They are shorter while others wait for memory.
  void Sweep(core::Deadline now, bool lacks_memory);
  void Drain();
  bool IsFinished() const;

 private:
  // False if it cannot go on for now.
  bool ServeNextFrame(std::size_t& work);
  void EndInput();
  void Close(absl::string_view cause);

  DoorContext& door_;
  const ConnectionId id_;
  const std::unique_ptr<Socket> socket_;
  FrameReader reader_;
  FrameWriter writer_;
  Session session_;
  Producers producers_{session_};
  Consumers consumers_{session_};

  const core::Deadline opened_at_;
  // As of the latest sweep: when a frame was last served, and when a byte last came.
  core::Deadline served_at_ = opened_at_;
  core::Deadline heard_at_ = opened_at_;
  std::size_t buffered_at_sweep_ = 0;
  bool has_served_since_sweep_ = false;
  std::optional<core::Deadline> closing_since_;
  // It is the client that has to go on, and not the broker.
  bool awaits_bytes_ = true;
  bool awaits_memory_ = false;
  bool awaits_flush_ = false;
  bool has_given_up_ = false;
};

}  // namespace escrow::api::rocketmq::remoting
