// Tells when the two ends of a link take turns, as they do for one transaction at a time.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/units.h"
#include "escrow/v1/link.pb.h"

namespace escrow::host {

// gRPC answers a read with a packet that widens the window, unless a write since the last chunk has
// carried that along. So where no other chunk is near, reading on only after the next write halves
// the packets and wake-ups. A wrong guess costs only time.
class Lockstep {
 public:
  void OnSend(const v1::peers::PeerMessage& message) {
    if (!message.has_append()) return;
    const v1::peers::Append& append = message.append();
    round_ = append.round();
    end_ = std::max(end_, append.batches().position() + append.batches().bytes().size());
  }

  // For each chunk that is read: whether this end is likely to write before the other does again.
  bool IsOwnTurnAfter(const v1::peers::Chunk& chunk) {
    const auto& messages = chunk.messages();
    const bool forwards = std::ranges::any_of(messages, &v1::peers::PeerMessage::has_forward);
    wary_for_ = forwards ? kChunksAfterCommand : std::max(wary_for_ - 1, 0);
    if (messages.size() != 1 || chunk.bulk_bytes() > 0 || wary_for_ > 0) return false;
    const v1::peers::PeerMessage& message = messages[0];
    if (message.has_ack())
      return message.ack().round() >= round_ && message.ack().durable() >= end_;
    const v1::peers::Batches& batches = message.append().batches();
    return message.append().has_batches() && batches.bytes().size() <= kLargestBatch &&
           message.append().committed() == batches.position();
  }

 private:
  // A follower's clients may speak at any time.
  static constexpr int kChunksAfterCommand = 1024;
  // Beside a larger one, a packet does not count.
  static constexpr std::size_t kLargestBatch = 64 * kKiB;

  // What the follower has to acknowledge before it falls silent.
  std::uint64_t round_ = 0;
  std::uint64_t end_ = 0;
  int wary_for_ = 0;
};

}  // namespace escrow::host
