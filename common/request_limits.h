// The limits on a request that the broker enforces, and that its clients check before they send.
#pragma once

#include <cstddef>

#include "common/units.h"

namespace escrow::request_limits {

// Of a topic or a group.
inline constexpr std::size_t kName = 127;
inline constexpr std::size_t kClientName = 128;

inline constexpr std::size_t kBody = 4 * kMiB;
// Of a message's tag, keys, properties and event attributes together.
inline constexpr std::size_t kAttributeBytes = 32 * kKiB;
inline constexpr int kKeys = 128;
inline constexpr int kProperties = 128;
inline constexpr std::size_t kOrderingKey = 256;

inline constexpr int kMessagesPerRequest = 1024;
inline constexpr std::size_t kBytesPerRequest = 8 * kMiB;

}  // namespace escrow::request_limits
