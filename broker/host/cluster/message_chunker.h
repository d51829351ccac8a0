// Messages of any size, in chunks that gRPC takes.
#pragma once

#include <deque>
#include <string>

#include "escrow/v1/link.pb.h"

namespace escrow::host {

namespace peers = v1::peers;

class MessageChunker {
 public:
  void Add(peers::PeerMessage message) { queue_.push_back(std::move(message)); }
  bool is_empty() const { return queue_.empty() && large_.empty(); }
  // Takes as much as fits.
  peers::Chunk NextChunk();

 private:
  std::deque<peers::PeerMessage> queue_;
  // The message that is leaving in pieces.
  std::string large_;
  std::size_t taken_ = 0;
};

class MessageAssembler {
 public:
  // Leaves in the chunk the messages that are whole now. Fails if its pieces make none.
  bool Assemble(peers::Chunk& chunk);

 private:
  std::string large_;
};

}  // namespace escrow::host
