// The consumer's requests and replies, to and from their Protobuf forms.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "escrow/consumer.h"
#include "sdk-common/src/session/request.h"
#include "sdk-common/src/validate.h"

namespace escrow::sdk {

// The broker's limits on one request.
inline constexpr std::uint32_t kMaxPullMessages = 4096;
inline constexpr std::uint32_t kMaxPullBytes = std::uint32_t{4} << 20;
inline constexpr std::size_t kMaxFilterBytes = 8 << 10;
inline constexpr std::chrono::milliseconds kMaxPullWait = std::chrono::minutes(5);
inline constexpr std::chrono::milliseconds kMaxLease = std::chrono::hours(12);
inline constexpr std::chrono::milliseconds kMaxRetryDelay = std::chrono::hours(12);

absl::Status ValidateFilter(const Filter& filter);
absl::Status ValidatePageSize(std::uint32_t max_messages, std::uint32_t max_bytes);
absl::Status ValidateLease(std::chrono::milliseconds lease,
                           std::chrono::milliseconds least = std::chrono::milliseconds(1));
absl::Status ValidatePull(const std::string& group, const std::string& topic,
                          const PullOptions& options);

v1::Start StartToWire(const Start& start);

// The arguments are within those limits.
Request PullCommand(const std::string& group, const std::string& topic, const PullOptions& options,
                    const std::string& owner = "");
Request ReadCommand(const std::string& topic, const ReadOptions& options);
Request AckCommand(std::span<const Receipt> receipts);
Request NackCommand(std::span<const Receipt> receipts,
                    std::optional<std::chrono::milliseconds> delay, const std::string& reason);
// For messages that no handler has seen.
Request GiveBackCommand(std::span<const Receipt> receipts);
Request RejectCommand(std::span<const Receipt> receipts, const std::string& reason);
Request ExtendCommand(std::span<const Receipt> receipts, std::chrono::milliseconds lease,
                      bool return_on_disconnect = false);

Pulled TakePulled(v1::Reply& reply);
Page TakePage(v1::Reply& reply);

// Of the reply to an ack, nack or extension: its first refusal, if there is one.
absl::Status ReceiptsStatus(const v1::Reply& reply);

}  // namespace escrow::sdk
