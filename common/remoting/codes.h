// The numbers of RocketMQ's Remoting protocol.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

#include "absl/strings/string_view.h"

namespace escrow::api::rocketmq::remoting {

// NOLINTNEXTLINE(performance-enum-size): a frame may carry any number.
enum class RequestCode : std::int32_t {
  kSend = 10,
  kPull = 11,
  kQueryOffset = 14,
  kCommitOffset = 15,
  kUpdateTopic = 17,
  kBrokerStatistics = 28,
  kOffsetAtTime = 29,
  kMaxOffset = 30,
  kMinOffset = 31,
  kHeartbeat = 34,
  kUnregister = 35,
  kSendBack = 36,
  kEndTransaction = 37,
  kListMembers = 38,
  kCheckTransaction = 39,
  kMembersChanged = 40,
  kLockQueues = 41,
  kUnlockQueues = 42,
  kCheckFilter = 46,
  kPutNameServerValue = 100,
  kRoute = 105,
  kClusterInfo = 106,
  kTopicStatistics = 202,
  kConsumerConnections = 203,
  kListTopics = 206,
  kConsumerProgress = 208,
  kResetOffset = 222,
  kGroupsOfTopic = 300,
  kSendV2 = 310,
  kSendBatch = 320,
  kTopicConfig = 351,
  kLitePull = 361,
};

enum class ReplyCode : std::uint8_t {
  kOk = 0,
  kSystemError = 1,
  kUnsupported = 3,
  kIllegalMessage = 13,
  kUnavailable = 14,
  kNoPermission = 16,
  kNoSuchTopic = 17,
  kPullFoundNothing = 19,
  kPullAgain = 20,
  kPullOffsetMoved = 21,
  kBadFilter = 23,
  kNoSubscription = 24,
  kStaleSubscription = 25,
  kNoSuchGroup = 26,
};

// The bits of a message's `sysFlag`.
inline constexpr std::int64_t kCompressedFlag = 1;
inline constexpr std::int64_t kTransactionMask = 12;
inline constexpr std::int64_t kHalfType = 4;
inline constexpr std::int64_t kCommitType = 8;
inline constexpr std::int64_t kRollbackType = 12;
inline constexpr std::int64_t kCompressionMask = 0x700;
inline constexpr std::int64_t kLz4Type = 0x100;
inline constexpr std::int64_t kZstandardType = 0x200;

// Every node goes by these names, so that clients see one broker whichever they ask.
inline constexpr absl::string_view kBrokerName = "escrow";
inline constexpr absl::string_view kClusterName = "DefaultCluster";
inline constexpr std::int64_t kDefaultMaxRetries = 16;

// Levels count from 1, and those past the last are like it.
inline std::chrono::milliseconds DelayOfLevel(std::int64_t level) {
  static constexpr auto kSeconds = std::to_array(
      {1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200});
  return std::chrono::seconds(kSeconds[std::clamp<std::int64_t>(level, 1, kSeconds.size()) - 1]);
}

}  // namespace escrow::api::rocketmq::remoting
