// The limits on a request that the broker enforces, and that its clients check before they send.
#pragma once

#include <chrono>
#include <cstddef>

#include "common/units.h"

namespace escrow::request_limits {

// Of a topic or a group.
inline constexpr std::size_t kName = 127;
inline constexpr std::size_t kClientName = 128;
// Begins the names of temporary topics, and of groups that can only be temporary.
inline constexpr char kTemporaryPrefix[] = "%TMP%";
// How long an owner may stay attached without a stream.
inline constexpr std::chrono::milliseconds kLinger = std::chrono::hours(1);

inline constexpr std::size_t kBody = 4 * kMiB;
// Of a message's tag, keys, properties and event attributes together.
inline constexpr std::size_t kAttributeBytes = 32 * kKiB;
inline constexpr int kKeys = 128;
inline constexpr int kProperties = 128;
inline constexpr std::size_t kOrderingKey = 256;
// A longer one is cut.
inline constexpr std::size_t kNackReason = 512;

inline constexpr int kMessagesPerRequest = 1024;
inline constexpr std::size_t kBytesPerRequest = 8 * kMiB;

}  // namespace escrow::request_limits
