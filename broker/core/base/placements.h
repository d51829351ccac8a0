// Where a record places messages. The index and the repair of a log both go by this.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "broker/core/base/records.h"

namespace escrow::core {

// An offset that a record gives out, or whose message it moves.
struct Placement {
  TopicId topic{};
  // Has the offset and the body. For a half, the topic that it names is the message's real one.
  const records::Entry& entry;
  // Null if the record does not tell.
  const records::Id* owner = nullptr;
  // Where and when the offset was given out.
  LogPosition numbered_in{};
  std::int64_t numbered_at_ms = 0;
};

// `extent` is the record's own place in the log.
void VisitPlacements(const records::Record& record, Extent extent,
                     absl::FunctionRef<void(const Placement&)> visit);

}  // namespace escrow::core
