// Messages of any size, in chunks that gRPC takes.
#pragma once

#include <deque>
#include <string>

#include "common/units.h"
#include "escrow/v1/link.pb.h"

namespace escrow::host {

namespace peers = v1::peers;

// What gRPC and the kernel have taken cannot be overtaken any more. So bulk waits here, until the
// other end has read most of what went before it.
class MessageChunker {
 public:
  // The most bulk that a message can find ahead of it.
  static constexpr std::size_t kBulkWindow = 512 * kKiB;

  void Add(peers::PeerMessage message);
  // The other end reports the bulk that it reads. Until this is known, all messages keep one order.
  void PaceBulk() { paces_bulk_ = true; }
  // No more messages will come, so bulk holds up none.
  void EndInput() { has_input_ended_ = true; }
  // For each chunk that the other end sends.
  void OnRead(const peers::Chunk& chunk);

  // False also while bulk waits for the other end.
  bool has_chunk() const;
  // Takes as much as fits.
  peers::Chunk NextChunk();

 private:
  class Queue {
   public:
    void Add(peers::PeerMessage message) { messages_.push_back(std::move(message)); }
    bool is_empty() const { return messages_.empty() && large_.empty(); }
    // Adds whole messages to the chunk, or else one piece, and gives their size.
    std::size_t Fill(peers::Chunk& chunk, std::size_t room);

   private:
    std::deque<peers::PeerMessage> messages_;
    // The message that is leaving in pieces.
    std::string large_;
    std::size_t taken_ = 0;
  };

  std::size_t bulk_room() const;

  Queue urgent_;
  Queue bulk_;
  bool paces_bulk_ = false;
  bool has_input_ended_ = false;
  // Sent, and not yet reported as read.
  std::size_t bulk_in_flight_ = 0;
  // Read here, and not yet reported.
  std::size_t bulk_unreported_ = 0;
};

class MessageAssembler {
 public:
  // Leaves in the chunk the messages that are whole now. Fails if its pieces make none.
  bool Assemble(peers::Chunk& chunk);

 private:
  std::string urgent_;
  std::string bulk_;
};

}  // namespace escrow::host
