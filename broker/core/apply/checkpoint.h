// Writes the live state down, so that recovery need not read the log before it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "broker/core/state/state.h"
#include "broker/core/timers/timers.h"

namespace escrow::core {

// Gives a checkpoint a record at a time, so that a million transactions stall nobody. The state may
// change between calls, provided that each record is written before it does.
class Checkpoint {
 public:
  // `position` is that of the batch which the first record goes into.
  explicit Checkpoint(LogPosition position) : position_(position) {}

  void Next(const State& state, const Timers& timers, Moment now, records::Record& record);
  bool done() const { return done_; }
  LogPosition position() const { return position_; }

 private:
  LogPosition position_;
  bool has_head_ = false;
  bool done_ = false;
  // The half offsets still to be written. Later ones have their own records after the head.
  std::uint64_t next_serial_ = 0;
  std::uint64_t next_held_ = 0;
  std::uint64_t end_serial_ = 0;
  // The keys of those whose backlog the head has left to the chunks.
  std::vector<std::string> subscriptions_left_;
};

}  // namespace escrow::core
