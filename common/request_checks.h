// The checks of names and of request_limits.h, for the broker, the SDKs and escrowctl alike.
//
// Too many bytes in a message or a request are OutOfRange, and all else is InvalidArgument. `what`
// names the value in the error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "common/request_limits.h"

namespace escrow::request_limits {

// `what` is such as "consumer group".
absl::Status CheckName(absl::string_view what, absl::string_view name);
// Also refuses the broker's own topics.
absl::Status CheckTopicName(absl::string_view name);

absl::Status CheckLength(absl::string_view what, std::size_t bytes, std::size_t limit);
absl::Status CheckCount(absl::string_view what, std::uint64_t count, std::uint64_t limit);

// What of a message is limited.
struct MessageSize {
  std::size_t body = 0;
  std::size_t ordering_key = 0;
  std::size_t key_count = 0;
  std::size_t property_count = 0;
  // See kAttributeBytes.
  std::size_t attributes = 0;

  // What counts against kBytesPerRequest.
  std::size_t total() const { return body + attributes; }
};

absl::Status CheckMessage(const MessageSize& size);
// For the messages of one request, and the sum of their totals.
absl::Status CheckBatch(std::size_t messages, std::size_t bytes);

// For a v1::Message, which this layer cannot name.
template <typename WireMessage>
MessageSize SizeOf(const WireMessage& message) {
  std::size_t attributes = message.tag().size() + message.ordering_key().size();
  if (message.has_origin()) attributes += message.origin().ByteSizeLong();
  if (message.has_event()) attributes += message.event().ByteSizeLong();
  for (const auto& key : message.keys()) attributes += key.size();
  for (const auto& [name, value] : message.properties()) attributes += name.size() + value.size();
  return {.body = message.body().size(),
          .ordering_key = message.ordering_key().size(),
          .key_count = static_cast<std::size_t>(message.keys_size()),
          .property_count = message.properties().size(),
          .attributes = attributes};
}

// How many of the first messages fit in one request: at least one, if there is one.
template <typename WireMessage>
std::size_t CountFitting(std::span<const WireMessage> messages) {
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < messages.size(); ++count) {
    bytes += messages[count].ByteSizeLong();
    if (count > 0 && !CheckBatch(count + 1, bytes).ok()) break;
  }
  return count;
}

}  // namespace escrow::request_limits
