// What a consumer receives, and where in a topic it starts.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "escrow/message.h"
#include "escrow/trace_context.h"

namespace escrow {

class Delivery {
 public:
  struct Fields {
    StoredMessage message;
    std::uint64_t offset = 0;
    std::chrono::system_clock::time_point released_at;
    std::uint32_t attempt = 0;
    Receipt receipt;
    std::optional<Placement> dead_letter_of;
    std::uint32_t delivery_count = 0;
    std::optional<std::chrono::system_clock::time_point> expires_at;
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

  // The sender's trace. Empty if it had none.
  TraceContext trace_context() const {
    const auto parent = properties().find(TraceContext::kParent);
    if (parent == properties().end())
      return {message().origin ? message().origin->trace_context : ""};
    const auto state = properties().find(TraceContext::kState);
    return {parent->second, state == properties().end() ? "" : state->second};
  }

  std::uint64_t offset() const { return fields_.offset; }
  std::chrono::system_clock::time_point released_at() const { return fields_.released_at; }
  // Counts this group's deliveries of the message from 1. 0 in a replay.
  std::uint32_t attempt() const { return fields_.attempt; }
  // The same, without the deliveries that a consumer had fetched ahead and gave back unhandled.
  // So 1 means that no handler of the group has seen the message.
  std::uint32_t delivery_count() const { return fields_.delivery_count; }
  // That of its message, unless it is a dead letter or has been redriven: those do not expire.
  std::optional<std::chrono::system_clock::time_point> expires_at() const {
    return fields_.expires_at;
  }
  // Empty in a replay.
  const Receipt& receipt() const { return fields_.receipt; }
  // On a dead-letter topic: where the message was when its group gave up on it.
  const std::optional<Placement>& dead_letter_of() const { return fields_.dead_letter_of; }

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

// Which messages a consumer wants. One that does not match waits for another consumer if a recent
// filter of the group wants it, and is otherwise skipped. At most 8 KiB.
struct Filter {
  enum class Kind : std::uint8_t { kTags, kSql, kJms };

  // Such as "red || blue".
  static Filter Tags(std::string tags) { return {Kind::kTags, std::move(tags)}; }
  // Over the properties and TAGS, such as "region = 'eu' AND total > 100".
  static Filter Sql(std::string condition) { return {Kind::kSql, std::move(condition)}; }
  // A message selector of JMS, such as "JMSType = 'order' AND region LIKE 'eu-%'".
  static Filter Jms(std::string selector) { return {Kind::kJms, std::move(selector)}; }

  Kind kind = Kind::kTags;
  // No tags match everything.
  std::string expression;
  // Nothing is skipped: what does not match stays for the group's other consumers, as on a JMS
  // queue.
  bool leave_unmatched = false;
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
