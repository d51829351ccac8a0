// What stands in the log for a message that was damaged and has had to be written again.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace escrow::storage {

// No Protobuf message begins with a zero byte.
inline std::string LostBody(absl::string_view cause) { return '\0' + std::string(cause); }

inline constexpr absl::string_view kGivenUp = "a repair of the log gave it up";

// Whether `content` only fills the place of what a repair gave up.
inline bool IsFiller(absl::string_view content) {
  return content.find_first_not_of('\0') == absl::string_view::npos;
}

// The cause, if `content` is such a stand-in.
inline std::optional<absl::string_view> CauseOfLoss(absl::string_view content) {
  if (content.empty() || content.front() != '\0') return std::nullopt;
  return IsFiller(content) ? kGivenUp : content.substr(1);
}

}  // namespace escrow::storage
