// What a consumer receives, and where in a topic it starts.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "escrow/message.h"

namespace escrow {

// Names one delivery in an ack, nack or extension: on any connection, and after a broker's restart.
struct Receipt {
  std::string token;
};

class Delivery {
 public:
  struct Fields {
    StoredMessage message;
    std::uint64_t offset = 0;
    std::chrono::system_clock::time_point released_at;
    std::uint32_t attempt = 0;
    Receipt receipt;
  };

  // For the SDK, and for tests of handlers.
  explicit Delivery(Fields fields) : fields_(std::move(fields)) {}

  const StoredMessage& message() const { return fields_.message; }
  // The same on every delivery, so that a handler can recognize a message that it has seen.
  std::string id() const { return message().id(); }
  const std::string& topic() const { return message().topic; }
  const std::string& body() const { return message().body; }
  const std::string& tag() const { return message().tag; }
  const std::vector<std::string>& keys() const { return message().keys; }
  const std::map<std::string, std::string>& properties() const { return message().properties; }

  std::uint64_t offset() const { return fields_.offset; }
  std::chrono::system_clock::time_point released_at() const { return fields_.released_at; }
  // Counts this group's deliveries of the message from 1. 0 in a replay.
  std::uint32_t attempt() const { return fields_.attempt; }
  // Empty in a replay.
  const Receipt& receipt() const { return fields_.receipt; }

 private:
  Fields fields_;
};

// A message that cannot be read from the broker's disk. A group is offered it again like any other,
// until an ack gives it up.
struct DamagedMessage {
  std::uint64_t offset = 0;
  // Names the file and the place in it.
  std::string detail;
  // Empty in a replay.
  Receipt receipt;
};

// A place in a topic.
struct Start {
  enum class Kind : std::uint8_t { kOldest, kOffset, kTime, kEnd };

  // The oldest retained message.
  static Start Oldest() { return {}; }
  // The first retained message at or after `first`, which may not lie past the topic's end.
  static Start Offset(std::uint64_t first) { return {.kind = Kind::kOffset, .offset = first}; }
  // The first message released at or after `since`, to the millisecond.
  static Start Time(std::chrono::system_clock::time_point since) {
    return {.kind = Kind::kTime, .time = since};
  }
  // The next message to be released.
  static Start End() { return {.kind = Kind::kEnd}; }

  Kind kind = Kind::kOldest;
  std::uint64_t offset = 0;
  std::chrono::system_clock::time_point time;
};

}  // namespace escrow
