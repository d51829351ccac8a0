// The rules for producer ids: their issue and expiry, fencing, and the end of a producer's stream.
#pragma once

#include "broker/core/sessions.h"
#include "broker/core/transactions/decide.h"
#include "broker/core/transactions/timeouts.h"
#include "broker/core/writer.h"

namespace escrow::core {

class ProducerRegistry {
 public:
  ProducerRegistry(const State& state, Writer& writer, const Config& config, const Moment& now,
                   const Pressure& pressure, Timers& timers, Sessions& sessions, Decider& decider,
                   Timeouts& timeouts)
      : state_(state),
        writer_(writer),
        config_(config),
        now_(now),
        pressure_(pressure),
        timers_(timers),
        sessions_(sessions),
        decider_(decider),
        timeouts_(timeouts) {}

  Refusal Register(const v1::RegisterRequest& request, Call& call);
  // The stream of the instance that this registration would fence, if it has one.
  std::optional<SessionId> FindPredecessor(const v1::RegisterRequest& request) const;
  void OnSessionClosed(SessionId session);

  void Tick();
  Deadline NextDeadline() const;

 private:
  Refusal RegisterAnew(const v1::RegisterRequest& request, ProducerId& id);
  void ExpireProducersIdleFor(Millis idle);

  const State& state_;
  Writer& writer_;
  const Config& config_;
  const Moment& now_;
  const Pressure& pressure_;
  Timers& timers_;
  Sessions& sessions_;
  Decider& decider_;
  Timeouts& timeouts_;

  Deadline next_expiry_;
  // Apart, so that those who can answer checks do not wait behind the others.
  WriteRation awaited_producers_;
  WriteRation other_producers_;
};

}  // namespace escrow::core
