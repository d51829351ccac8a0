// The rules for retention: nothing that is owed is dropped.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "broker/core/writer.h"

namespace escrow::core {

// A part of the log that retention wants to give up.
struct SegmentRange {
  LogPosition from{};
  LogPosition to{};
  // A message that was released within this time, and from this position on, is kept though it is
  // owed to nobody. It would otherwise go early, for the age of its half.
  Millis young_for{};
  LogPosition young_from{};
  // So is any message within that time on a topic that no group reads.
  bool keep_unread = false;
};

struct LiveBody {
  TopicId topic{};
  TopicEntry entry;
  // For a pending half.
  TransactionId owner;
  // Known once the body has been read.
  std::optional<MessageId> message;
};

struct Liveness {
  // What has to be written forward first, in the order of the log.
  std::vector<LiveBody> live;
  // What that would write, with the records that go with it.
  std::uint64_t live_bytes = 0;
  // By the name, for people, of the group that they are owed to.
  std::map<std::string, std::uint64_t> owed_bytes;
  // The other offsets that would go, in order.
  std::map<TopicId, std::vector<std::uint64_t>> expiring;
};

class RetentionRules {
 public:
  RetentionRules(const State& state, Writer& writer, History& history, const Moment& now)
      : state_(state), writer_(writer), history_(history), now_(now) {}

  absl::StatusOr<Liveness> FindLiveness(const SegmentRange& range);

  // False for a half that has stopped waiting since it was found live.
  bool CanMove(const LiveBody& body) const;
  // The bodies have been written again, where their entries now say.
  void RecordMoves(std::span<const LiveBody> bodies);

  // Gives up the log before `floor`. `liveness` must be of this moment, and have found nothing
  // live.
  absl::Status Trim(LogPosition floor, const Liveness& liveness);

 private:
  const State& state_;
  Writer& writer_;
  History& history_;
  const Moment& now_;
};

}  // namespace escrow::core
