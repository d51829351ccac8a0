// Messages, as producers send them and as the broker keeps them.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace escrow {

inline constexpr std::size_t kMaxBodyBytes = std::size_t{4} << 20;

// The context attributes of CloudEvents 1.0. The body is the event's data, and the properties are
// its extensions. The broker drops a second event with the same source and id on a topic.
struct Event {
  // With a random UUID and the present time. Make it when the thing happens, and keep it for every
  // try to send it.
  static Event Now(std::string source, std::string type);

  // These three may not be empty.
  std::string source;
  std::string id;
  std::string type;
  std::string subject;
  // RFC 3339.
  std::string time;
  std::string data_content_type;
  std::string data_schema;
  // For a source that may use an id again: a digest of the content. Neither the broker nor the
  // inbox takes events whose fingerprints differ for duplicates.
  std::uint64_t fingerprint = 0;

  bool operator==(const Event&) const = default;
};

// What a RocketMQ client said of its message.
struct Origin {
  std::string message_id;
  std::chrono::system_clock::time_point born_at;
  std::string born_host;
  // The body is compressed, as gzip or zlib.
  bool compressed = false;
  std::string trace_context;
};

// Everything but the body is UTF-8 text. All but topic and body may take 32 KiB together.
struct Message {
  // 1 to 127 characters of A-Z a-z 0-9 _ - % | and `.`.
  std::string topic;
  // Any bytes, up to `kMaxBodyBytes`.
  std::string body;
  // A short label for the kind of message.
  std::string tag;
  // Business keys, such as an order number. At most 128.
  std::vector<std::string> keys;
  // At most 128.
  std::map<std::string, std::string> properties;
  // Messages of one topic with the same ordering key are delivered one at a time, in the order in
  // which they were sent or prepared. At most 256 bytes.
  std::string ordering_key;
  // It is delivered no earlier than this, up to 366 days ahead, and can be recalled until then.
  std::optional<std::chrono::system_clock::time_point> deliver_at;
  std::optional<Event> event;
  // In a transaction: it is released by a rollback, whoever decides that, and dropped by a commit.
  bool on_rollback = false;
  // From this time on, by the broker's clock, no group is given the message.
  std::optional<std::chrono::system_clock::time_point> expires_at;
  // Sets `expires_at` to this long after the call that sends it, unless that is set and earlier. It
  // must be above 0.
  std::optional<std::chrono::milliseconds> time_to_live;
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
  // Whether it was sent with `on_rollback`. That itself is false here, so a copy can be sent on.
  bool for_rollback = false;
  std::optional<Origin> origin;

  // The message id, which is the same on every delivery.
  std::string id() const {
    return part == 0 ? transaction_id : transaction_id + '.' + std::to_string(part);
  }
};

// Where a message was released to consumers.
struct Placement {
  std::string topic;
  std::uint64_t offset = 0;
  // It has no offset yet: it waits for its time, or for an earlier message with its ordering key.
  bool held = false;
  // It was dropped, since its event had been committed to this topic before.
  bool duplicate = false;
  // It was dropped, since it was meant for the other outcome. See `Message::on_rollback`.
  bool dropped = false;
};

// Names one delivery in an ack, nack or extension: on any connection, and after a broker's restart.
struct Receipt {
  std::string token;
};

}  // namespace escrow
