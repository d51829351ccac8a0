// What stands in the log for a message that was damaged and has had to be written again.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace escrow::storage {

// No Protobuf message begins with a zero byte.
inline std::string LostBody(absl::string_view cause) { return '\0' + std::string(cause); }

// The cause, if `content` is such a stand-in.
inline std::optional<absl::string_view> CauseOfLoss(absl::string_view content) {
  if (content.empty() || content.front() != '\0') return std::nullopt;
  return content.substr(1);
}

}  // namespace escrow::storage
