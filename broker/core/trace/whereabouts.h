// Where a message is, from its send up to its offset on its topic.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "broker/core/trace/lookups.h"

namespace escrow::core {

// An offset that the message has got.
struct Stop {
  TopicOffset place;
  // Empty once retention has taken it from there.
  std::optional<TopicEntry> entry;
  // 0 if not known.
  std::int64_t released_at_ms = 0;
  // The log still has all that has been written since, so a record that is not found never was.
  bool is_fully_logged = false;
};

struct Whereabouts {
  v1::MessageTrace::State state = v1::MessageTrace::UNKNOWN;
  // The topic that it was sent to, if that is known.
  TopicId topic{};
  // Any copy of it. Empty if none is retained.
  Extent body;
  // For HELD.
  const HeldMessage* held = nullptr;
  // For RELEASED.
  Stop home;
  // Its copies on retry topics, and what retention has written forward of its dead letters and
  // redrives. In the order of the log.
  std::vector<Stop> later;
  // The copies that wait for their back-off.
  std::vector<const HeldMessage*> held_copies;
};

// Empty if the broker knows no such message. `history` is that of its transaction.
std::optional<Whereabouts> Locate(
    const State& state, Lookups& lookups, MessageId id,
    const google::protobuf::RepeatedPtrField<v1::TransactionEvent>& history);

}  // namespace escrow::core
