// The rules for giving dead letters back to their group, or up.
//
// A redriven message gets a new entry on kRedriveTopic, which only its group is owed. So it depends
// neither on its own topic's offsets, which expire and which other groups read, nor on its letter.
// A group that reads by queue gets a copy on its retry topic instead.
#pragma once

#include "broker/core/queues/send_back.h"
#include "broker/core/sessions.h"
#include "broker/core/writer.h"

namespace escrow::core {

class Redriver {
 public:
  Redriver(const State& state, Writer& writer, History& history, const Config& config,
           Timers& timers, RetryTopics& retry_topics)
      : state_(state),
        writer_(writer),
        history_(history),
        config_(config),
        timers_(timers),
        retry_topics_(retry_topics) {}

  Refusal Redrive(const v1::RedriveRequest& request, Call& call);

 private:
  class Batch;

  const State& state_;
  Writer& writer_;
  History& history_;
  const Config& config_;
  Timers& timers_;
  RetryTopics& retry_topics_;
};

}  // namespace escrow::core
