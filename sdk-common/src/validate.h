// Checks made before a request is queued, so that a bad one cannot break the frame that it shares.
// `what` names the value in the error.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "escrow/connection_options.h"
#include "escrow/message.h"

namespace escrow::sdk {

inline constexpr std::size_t kMaxReceipts = 4096;

// UTF-8 of bounded length.
absl::Status ValidateText(absl::string_view what, const std::string& text, std::size_t max_bytes);

// `what` is such as "topic". Which topics are reserved is for the broker to say.
absl::Status ValidateName(absl::string_view what, const std::string& name);

absl::Status ValidateCount(absl::string_view what, std::uint64_t count, std::uint64_t least,
                           std::uint64_t most);

absl::Status ValidateDuration(absl::string_view what, std::chrono::milliseconds duration,
                              std::chrono::milliseconds least, std::chrono::milliseconds most);

absl::Status ValidateReceipts(std::span<const Receipt> receipts);

absl::Status ValidateConnection(std::span<const std::string> brokers,
                                const ConnectionOptions& options);

absl::Status ValidateBatchSize(std::size_t messages, std::size_t bytes);

// The messages of one request. Returns their size in bytes.
absl::StatusOr<std::size_t> ValidateMessages(std::span<const Message> messages);

}  // namespace escrow::sdk
