// The rules for how groups and temporary topics end.
//
// A transaction never keeps one from ending, and can still commit. Its staged acks then mean
// nothing. Its sends go to an *ended* topic, which no group reads and no client can name, and which
// is deleted when the last such transaction is decided.
#pragma once

#include <cstdint>

#include "broker/core/delivery/long_poll.h"
#include "broker/core/writer.h"

namespace escrow::core {

class Reaper {
 public:
  Reaper(const State& state, Writer& writer, const Moment& now, const Timers& timers,
         LongPolls& polls)
      : state_(state), writer_(writer), now_(now), timers_(timers), polls_(polls) {}

  // Also ends what is temporary and has no other owner.
  void Detach(const AttachmentId& id);
  // A temporary group's dead letters go with its last topic.
  void Unsubscribe(SubscriptionId id);
  // A group that has a definition, with its dead letters.
  void DeleteDefinedGroup(const Subscription& subscription);

  // Detaches the owners that have stayed away, and clears up after ended topics.
  void Tick();
  Deadline NextDeadline() const;

 private:
  void DeleteDeadLetters(const std::string& group);
  void DeleteIfUnused(const Topic& topic);
  void SweepEndedTopics();
  void RecallSomeHeld();

  const State& state_;
  Writer& writer_;
  const Moment& now_;
  const Timers& timers_;
  LongPolls& polls_;

  Deadline next_sweep_;
  // Where the look through the held messages goes on.
  std::uint64_t next_held_ = 0;
};

}  // namespace escrow::core
