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

// The event's source and id depend on nothing but `defaults.source` and the row's id.
absl::StatusOr<v1::Message> EventOfRow(const OutboxRow& row, const OutboxLayout& layout,
                                       const EventDefaults& defaults);

}  // namespace escrow::ctl
