#include "broker/host/cluster/message_chunker.h"

#include <limits>
#include <utility>

#include "common/units.h"

namespace escrow::host {
namespace {

constexpr std::size_t kChunkBytes = 2 * kMiB;
// For its tag and length.
constexpr std::size_t kOverheadPerMessage = 8;
// As for any Protobuf message.
constexpr std::size_t kMaxMessageBytes = std::numeric_limits<int>::max();

}  // namespace

peers::Chunk MessageChunker::NextChunk() {
  peers::Chunk chunk;
  for (std::size_t bytes = 0; large_.empty() && !queue_.empty(); queue_.pop_front()) {
    bytes += kOverheadPerMessage + queue_.front().ByteSizeLong();
    if (bytes <= kChunkBytes) {
      *chunk.add_messages() = std::move(queue_.front());
    } else if (chunk.messages().empty()) {
      large_ = queue_.front().SerializeAsString();
    } else {
      return chunk;
    }
  }
  if (large_.empty()) return chunk;
  chunk.set_piece(large_.substr(taken_, kChunkBytes));
  taken_ += chunk.piece().size();
  if (taken_ == large_.size()) {
    chunk.set_is_last_piece(true);
    std::string().swap(large_);
    taken_ = 0;
  }
  return chunk;
}

bool MessageAssembler::Assemble(peers::Chunk& chunk) {
  if (large_.size() + chunk.piece().size() > kMaxMessageBytes) return false;
  large_ += chunk.piece();
  return !chunk.is_last_piece() || chunk.add_messages()->ParseFromString(std::exchange(large_, {}));
}

}  // namespace escrow::host
