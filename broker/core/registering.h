// The rules for producer ids: their issue and expiry, fencing, and the end of a producer's stream.
#pragma once

#include "broker/core/context.h"

namespace escrow::core {

class Registering {
 public:
  explicit Registering(Context& context) : context_(context) {}

  Refusal Register(const v1::RegisterRequest& request, Call& call);
  void OnSessionClosed(SessionId session);

  void Tick();
  Deadline NextDeadline() const;

 private:
  Refusal RegisterAnew(const v1::RegisterRequest& request, ProducerId& id);
  void ExpireProducersIdleFor(Millis idle);

  Context& context_;
  Deadline next_expiry_;
};

ProducerId IssueProducerId(Context& context, const v1::RegisterRequest& request);

// Accepts a producer that is unknown.
Refusal CheckNotFenced(Context& context, ProducerId id);

}  // namespace escrow::core
