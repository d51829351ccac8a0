// The names of things, and their text forms.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/string_view.h"
#include "common/request_limits.h"

namespace escrow::core {

enum class SessionId : std::uint64_t {};
// A hash of a client's address and port, or of a RocketMQ client's id. Its unary calls share it.
enum class ConnectionId : std::uint64_t {};
enum class ProducerId : std::uint64_t {};
// The process of a producer; see v1::RegisterRequest::client.
enum class ClientId : std::uint64_t { kNone = 0 };
// A hash of the secret by which a client attaches; see v1::AttachRequest.
enum class OwnerId : std::uint64_t {};
enum class SubscriptionId : std::uint64_t {};
enum class TopicId : std::uint32_t {};

inline constexpr TopicId kHalfTopic{1};
inline constexpr TopicId kOpTopic{2};
inline constexpr absl::string_view kHalfTopicName = "RMQ_SYS_TRANS_HALF_TOPIC";
inline constexpr absl::string_view kOpTopicName = "RMQ_SYS_TRANS_OP_HALF_TOPIC";
// Gives each redriven message a place of its own, whatever has become of its topic's offset and of
// its dead letter. No client sees it.
inline constexpr TopicId kRedriveTopic{0xFFFF'FFFF};
inline constexpr absl::string_view kRedriveTopicName = "%REDRIVEN%";
// Followed by the name of a consumer group.
inline constexpr absl::string_view kDeadLetterPrefix = "%DLQ%";

// The same, for the topic on which a group that reads by queue gets failed messages again.
inline constexpr absl::string_view kRetryPrefix = "%RETRY%";

using request_limits::kTemporaryPrefix;
inline bool IsTemporaryName(absl::string_view name) {
  return absl::StartsWith(name, kTemporaryPrefix);
}

// Subscriptions and receipts know a redriven message by its offset on kRedriveTopic, with this bit.
inline constexpr std::uint64_t kRedrivenBit = std::uint64_t{1} << 63;
constexpr std::uint64_t RedrivenOffset(std::uint64_t offset) { return offset | kRedrivenBit; }
constexpr bool IsRedriven(std::uint64_t offset) { return offset >= kRedrivenBit; }

// A hash of an ordering key. Keys that collide merely wait for each other.
enum class OrderingKey : std::uint64_t { kNone = 0 };
OrderingKey HashOrderingKey(absl::string_view key);
ConnectionId HashAddress(absl::string_view address);
OwnerId HashOwner(absl::string_view owner);
// 0 only for none.
std::uint64_t HashDefinition(absl::string_view definition);

// A hash of what makes two events the same.
struct EventIdentity {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  static EventIdentity Of(absl::string_view topic, absl::string_view source, absl::string_view id);

  bool is_set() const { return high != 0 || low != 0; }
  auto operator<=>(const EventIdentity&) const = default;
};

template <typename Id>
constexpr std::underlying_type_t<Id> Raw(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

std::string ToString(ProducerId id);
std::optional<ProducerId> ParseProducerId(absl::string_view text);

// Names a transaction or a plain send.
struct TransactionId {
  ProducerId producer{};
  std::uint64_t sequence = 0;

  // Takes only the form that ToString() gives, so that equal ids are equal texts.
  static std::optional<TransactionId> Parse(absl::string_view text);
  std::string ToString() const;

  auto operator<=>(const TransactionId&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const TransactionId& id) {
    return Hash::combine(std::move(hash), id.producer, id.sequence);
  }
};

struct MessageId {
  TransactionId transaction;
  std::uint32_t part = 0;

  static std::optional<MessageId> Parse(absl::string_view text);
  std::string ToString() const;

  auto operator<=>(const MessageId&) const = default;
};

// Names one delivery.
struct Receipt {
  SubscriptionId subscription{};
  std::uint64_t offset = 0;
  std::uint32_t attempt = 0;

  static std::optional<Receipt> Parse(absl::string_view text);
  std::string ToString() const;
};

}  // namespace escrow::core
