// Files of CloudEvents: JSON Lines, arrays and single events, on one line or many.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "escrow/v1/types.pb.h"

namespace escrow::ctl {

struct EventFile {
  std::vector<v1::Message> messages;
  // Where each begins, from 1.
  std::vector<std::uint64_t> lines;
};

// Takes UTF-8. Each message starts as a copy of `defaults`. Fails
// at the first event that is malformed or too large for a broker, and names its line.
absl::StatusOr<EventFile> ParseEventFile(std::string_view text, const v1::Message& defaults);

}  // namespace escrow::ctl
