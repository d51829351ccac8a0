// Messages, as producers send them and as the broker keeps them.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace escrow {

inline constexpr std::size_t kMaxBodyBytes = std::size_t{4} << 20;

// Everything but the body is UTF-8 text. Tag, keys and properties may take 32 KiB together.
struct Message {
  // 1 to 127 characters of A-Z a-z 0-9 _ - and `.`.
  std::string topic;
  // Any bytes, up to `kMaxBodyBytes`.
  std::string body;
  // A short label for the kind of message.
  std::string tag;
  // Business keys, such as an order number. At most 128.
  std::vector<std::string> keys;
  // At most 128.
  std::map<std::string, std::string> properties;
};

// A message with what the broker knows of its origin.
struct StoredMessage : Message {
  // The transaction, or plain send, that it was part of.
  std::string transaction_id;
  // Its rank among that transaction's messages, from 0.
  std::uint32_t part = 0;
  std::chrono::system_clock::time_point sent_at;
  // Whether it was sent as a half.
  bool transactional = false;

  // The message id, which is the same on every delivery.
  std::string id() const {
    return part == 0 ? transaction_id : transaction_id + '.' + std::to_string(part);
  }
};

// Where a message was released to consumers.
struct Placement {
  std::string topic;
  std::uint64_t offset = 0;
};

}  // namespace escrow
