// What a row of an outbox becomes.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "escrow/v1/types.pb.h"
#include "tools/escrowctl/relay/outbox.h"

namespace escrow::ctl {

// What is the same for every row.
struct EventDefaults {
  std::string source;
  // For a layout without a topic column.
  std::string topic;
  std::string topic_prefix;
  std::string content_type;
};

// Text stays as it is. Other bytes are given in hex, and 16 of them as a UUID.
std::string NameOf(const std::string& id_or_key);

// Refuses a row that is too large to be worth reading.
absl::Status CheckRowSize(const RowHead& head);

// The same row always gives the same event. Two rows that differ give events with different ids,
// even if the table has used one id for both, unless that is a UUID.
absl::StatusOr<v1::Message> EventOfRow(const RowHead& head, OutboxRow row,
                                       const OutboxLayout& layout, const EventDefaults& defaults);

}  // namespace escrow::ctl
