// Bodies that RocketMQ's clients have compressed are stored expanded, so that any client can read
// them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "broker/core/base/refusal.h"

namespace escrow::api::rocketmq {

enum class Compression : std::uint8_t { kZlibOrGzip, kLz4Frame, kZstandard };

// Never takes much more memory than `limit`, whatever the input claims. `packed` may be `expanded`.
core::Refusal Expand(Compression compression, absl::string_view packed, std::size_t limit,
                     std::string& expanded);

}  // namespace escrow::api::rocketmq
