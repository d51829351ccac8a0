// The rules for leases: an acknowledged message never returns.
#pragma once

#include "absl/functional/function_ref.h"
#include "broker/core/delivery/retries.h"
#include "broker/core/sessions.h"
#include "broker/core/writer.h"

namespace escrow::core {

using LeaseVisitor = absl::FunctionRef<void(const Subscription&, std::uint64_t offset, Lease)>;

// Visits the receipt's lease if it is still open. A receipt for an acknowledged message is fine.
Refusal VisitLease(const State& state, const std::string& text, LeaseVisitor visit);

class Leases {
 public:
  Leases(const State& state, Writer& writer, Retries& retries, const Moment& now, Timers& timers)
      : state_(state), writer_(writer), retries_(retries), now_(now), timers_(timers) {}

  Refusal Ack(const v1::AckRequest& request, Call& call);
  Refusal Nack(const v1::NackRequest& request, Call& call);
  Refusal Extend(const v1::ExtendRequest& request, Call& call);

  // Ends the leases that were to end with the stream. That counts as a crash of the consumer.
  // Where the broker has ended the stream, the consumer gets time to come back.
  void OnSessionClosed(SessionId session, bool by_broker);

 private:
  void EndWithin(const Subscription& subscription, std::uint64_t offset, Millis grace);

  const State& state_;
  Writer& writer_;
  Retries& retries_;
  const Moment& now_;
  Timers& timers_;
};

}  // namespace escrow::core
