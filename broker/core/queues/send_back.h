// The rules for messages that a group which reads by queue has failed with. Its offsets move past
// them, so each is first copied to the group's retry topic, or made a dead letter.
#pragma once

#include "broker/core/transactions/send.h"

namespace escrow::core {

class RetryTopics {
 public:
  RetryTopics(const State& state, Writer& writer, History& history, const Moment& now,
              Timers& timers, const Admission& admission, Sender& sender)
      : state_(state),
        writer_(writer),
        history_(history),
        now_(now),
        timers_(timers),
        admission_(admission),
        sender_(sender) {}

  Refusal SendBack(v1::SendBackRequest& request, Call& call);
  // The message, which the group has read on `source`, comes again after the delay, as it is. See
  // Admission::AdmitCopy().
  Refusal Retry(const std::string& group, const std::string& source, v1::StoredMessage stored,
                Millis delay, bool frees_space, EventIdentity identity = {},
                std::int64_t expires_at_ms = 0);

 private:
  struct Failed {
    const Subscription* subscription = nullptr;
    // Unset if the client has handed the message itself back.
    std::optional<TopicEntry> entry;
    // Unset if it cannot be read.
    std::optional<v1::StoredMessage> stored;
  };

  Refusal Find(v1::SendBackRequest& request, Failed& failed);
  Refusal GiveUp(Failed failed, EventIdentity identity, const v1::Death& death);

  const State& state_;
  Writer& writer_;
  History& history_;
  const Moment& now_;
  Timers& timers_;
  const Admission& admission_;
  Sender& sender_;
};

}  // namespace escrow::core
