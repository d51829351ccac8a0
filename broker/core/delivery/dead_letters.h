// A group's dead letters are the messages of "%DLQ%<group>" that the group itself has not
// acknowledged there, so retention keeps them like anything else that is owed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "broker/core/sessions.h"
#include "broker/core/writer.h"

namespace escrow::core {

// Gives the group's dead-letter topic, having made it and the group's subscription to it if need
// be.
const Topic& OpenDeadLetters(const State& state, Writer& writer, const std::string& group);

// Moves unacknowledged messages to the group's dead-letter topic. No limit refuses that. `nack` is
// the request that causes it, if one does. Each letter repeats its reason, which the disk's reserve
// has no room for, so a scarce disk gets letters without.
Refusal DeadLetter(const State& state, Writer& writer, History& history, DiskRoom room,
                   const Subscription& subscription, std::vector<std::uint64_t> offsets,
                   const v1::NackRequest* nack = nullptr);

// Fills in the deaths of the letters in a reply to a Read. If that takes much reading, it ends the
// page early.
void AddDeaths(History& history, const Topic& letters, Call& call);

// Looks up why messages have failed, and reads no record twice. Reasons take no memory between
// commands: they stay in the log, and retention writes a letter's forward with its body.
class Failures {
 public:
  explicit Failures(History& history) : history_(history) {}

  // Both are empty if the record is gone or cannot be read.
  std::optional<v1::Death> DeathOf(TopicOffset letter);
  std::string ReasonOfLastNack(SubscriptionId subscription, std::uint64_t offset);

  std::size_t bytes_read() const { return bytes_read_; }

 private:
  const records::Record& Read(const Trails::Found& found);

  History& history_;
  std::map<LogPosition, records::Record> read_;
  std::size_t bytes_read_ = 0;
};

}  // namespace escrow::core
