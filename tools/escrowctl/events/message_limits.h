// The broker's limits on a send, for naming a bad message before any of its neighbours is sent.
#pragma once

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "common/request_limits.h"
#include "common/units.h"
#include "escrow/v1/types.pb.h"

namespace escrow::ctl {

inline constexpr std::size_t kLargestBody = request_limits::kBody;
inline constexpr std::size_t kMessagesPerSend = request_limits::kMessagesPerRequest;

absl::Status BodyTooLarge();
absl::Status CheckLimits(const v1::Message& message);

// How many of the first messages fit in one request: at least one, if there is one.
std::size_t CountForOneSend(std::span<const v1::Message> messages);

}  // namespace escrow::ctl
