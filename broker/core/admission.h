// The limits on new work. Decisions and acks pass none of them.
#pragma once

#include <string>

#include "broker/core/access/rights.h"
#include "broker/core/base/config.h"
#include "broker/core/base/validation.h"
#include "broker/core/ports.h"
#include "broker/core/state/state.h"

namespace escrow::core {

class Admission {
 public:
  Admission(const State& state, const Config& config, const Moment& now, const Pressure& pressure)
      : state_(state), config_(config), now_(now), pressure_(pressure) {}

  // Whether the topic exists or may be created on first use, along with `also_new` others.
  Refusal CheckTopicAvailable(const std::string& name, std::size_t also_new = 0) const;
  Refusal CheckRoomForTopics(std::size_t count) const;
  Refusal CheckRoomForTemporaryTopic() const;
  // For a command that writes only at times, and works on a full disk otherwise.
  Refusal CheckRoomToWrite() const;
  // What is `from_outbox` is committed in its sender's database, so it is taken even for a
  // temporary topic that has ended.
  Refusal AdmitMessages(const Messages& messages, bool from_outbox = false) const;
  // For a message that the broker has taken before. One that `frees_space` passes a full storage.
  Refusal AdmitCopy(bool is_delayed, bool frees_space) const;
  // For the offsets and locks of groups that read by queue.
  Refusal CheckRoomForQueues(std::size_t count) const;
  // It counts against the quota of `key`, unless that is null.
  Refusal AdmitTransaction(const std::string& group, const Principal& key) const;
  Refusal AdmitOperations(std::size_t staged, std::size_t more) const;

 private:
  // Refuses a message that would have to be held, if there is no room for that.
  Refusal AdmitToHolding(const v1::Message& message) const;
  v1::Error RefuseToHold() const;

  const State& state_;
  const Config& config_;
  const Moment& now_;
  const Pressure& pressure_;
};

v1::Error RefuseFullDisk();
v1::Error RefuseFenced(const std::string& transactional_id);
// Accepts a producer that is unknown.
Refusal CheckNotFenced(const State& state, ProducerId id);

}  // namespace escrow::core
