// Between a message and the JSON format of CloudEvents 1.0. docs/escrowctl-formats.md has it.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "escrow/v1/types.pb.h"

namespace escrow::ctl {

// Sets in `message` what the event says. `object` must be valid JSON.
absl::Status ReadCloudEvent(std::string_view object, v1::Message& message);

// One line, without its end. A message that is no event becomes one that is named `message_id`.
std::string WriteCloudEvent(const v1::StoredMessage& stored, const std::string& message_id);

}  // namespace escrow::ctl
