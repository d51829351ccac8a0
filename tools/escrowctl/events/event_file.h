// Files of CloudEvents: JSON Lines, arrays and single events, on one line or many.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "escrow/v1/types.pb.h"

namespace escrow::ctl {

struct EventFile {
  std::vector<v1::Message> messages;
  // Where each begins, from 1.
  std::vector<std::uint64_t> lines;
};

// Takes UTF-8, or UTF-16 with a byte order mark. Each message starts as a copy of `defaults`. Fails
// at the first event that is malformed or too large for a broker, and names its line.
absl::StatusOr<EventFile> ParseEventFile(std::string bytes, const v1::Message& defaults);

}  // namespace escrow::ctl
