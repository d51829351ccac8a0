#include "broker/host/cluster/message_chunker.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "broker/cluster/ports.h"

namespace escrow::host {
namespace {

constexpr std::size_t kChunkBytes = 2 * kMiB;
// For its tag and length.
constexpr std::size_t kOverheadPerMessage = 8;
// As for any Protobuf message.
constexpr std::size_t kMaxMessageBytes = std::numeric_limits<int>::max();
// Less is worth neither a piece nor a report. See Chunk.bulk_read.
constexpr std::size_t kBulkWorthAChunk = 128 * kKiB;
static_assert(MessageChunker::kBulkWindow >= 2 * kBulkWorthAChunk,
              "each end would await the other");

}  // namespace

std::size_t MessageChunker::Queue::Fill(peers::Chunk& chunk, std::size_t room) {
  std::size_t bytes = 0;
  for (; large_.empty() && !messages_.empty(); messages_.pop_front()) {
    const std::size_t size = kOverheadPerMessage + messages_.front().ByteSizeLong();
    if (bytes + size <= room) {
      bytes += size;
      *chunk.add_messages() = std::move(messages_.front());
    } else if (bytes == 0) {
      large_ = messages_.front().SerializeAsString();
    } else {
      break;
    }
  }
  if (large_.empty()) return bytes;
  chunk.set_piece(large_.substr(taken_, room));
  taken_ += chunk.piece().size();
  if (taken_ == large_.size()) {
    chunk.set_is_last_piece(true);
    std::string().swap(large_);
    taken_ = 0;
  }
  return chunk.piece().size();
}

void MessageChunker::Add(peers::PeerMessage message) {
  Queue& queue = paces_bulk_ && cluster::IsBulk(message) ? bulk_ : urgent_;
  queue.Add(std::move(message));
}

void MessageChunker::OnRead(const peers::Chunk& chunk) {
  bulk_unreported_ += chunk.bulk_bytes();
  bulk_in_flight_ -= std::min<std::size_t>(bulk_in_flight_, chunk.bulk_read());
}

std::size_t MessageChunker::bulk_room() const {
  return has_input_ended_ ? kChunkBytes : kBulkWindow - bulk_in_flight_;
}

bool MessageChunker::has_chunk() const {
  return !urgent_.is_empty() || (!bulk_.is_empty() && bulk_room() >= kBulkWorthAChunk) ||
         bulk_unreported_ >= kBulkWorthAChunk;
}

peers::Chunk MessageChunker::NextChunk() {
  peers::Chunk chunk;
  chunk.set_bulk_read(std::exchange(bulk_unreported_, 0));
  const std::size_t used = urgent_.Fill(chunk, kChunkBytes);
  const std::size_t room = std::min(bulk_room(), kChunkBytes - used);
  // Bulk overtakes nothing, and a piece counts after the whole messages of its chunk.
  if (!urgent_.is_empty() || !chunk.piece().empty() || room < kBulkWorthAChunk) return chunk;
  chunk.set_bulk_bytes(static_cast<std::uint32_t>(bulk_.Fill(chunk, room)));
  bulk_in_flight_ += chunk.bulk_bytes();
  return chunk;
}

bool MessageAssembler::Assemble(peers::Chunk& chunk) {
  std::string& large = chunk.bulk_bytes() > 0 ? bulk_ : urgent_;
  if (large.size() + chunk.piece().size() > kMaxMessageBytes) return false;
  large += chunk.piece();
  return !chunk.is_last_piece() || chunk.add_messages()->ParseFromString(std::exchange(large, {}));
}

}  // namespace escrow::host
