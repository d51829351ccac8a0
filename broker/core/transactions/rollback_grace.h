// The rules for a "roll back" from a producer that cannot be shown to share the sender's database.
// Another service finds no trace of the work and says just that, so the answer is not final: a
// commit still wins, and the transaction is rolled back only when a long grace has passed.
#pragma once

#include "broker/core/sessions.h"
#include "broker/core/transactions/checkers.h"
#include "broker/core/transactions/decide.h"
#include "broker/core/writer.h"

namespace escrow::core {

class RollbackGrace {
 public:
  RollbackGrace(const State& state, Writer& writer, const Config& config, const Moment& now,
                const Pressure& pressure, Timers& timers, const Sessions& sessions,
                Decider& decider, Checkers& checkers)
      : state_(state),
        writer_(writer),
        config_(config),
        now_(now),
        pressure_(pressure),
        timers_(timers),
        sessions_(sessions),
        decider_(decider),
        checkers_(checkers) {}

  // `client` is unset for a producer that named its group itself.
  bool IsRollbackUnconfirmed(const Transaction& transaction, ClientId client, SessionId session);

  // Starts the grace, unless it has begun. `recorded`: it answers a check that is in the log.
  void NoteUnconfirmedRollback(const Transaction& transaction, ClientId client,
                               const std::string& by, bool recorded);

  // Rolls back what has had its grace. The broker has been serving since `started`.
  void EndGraces(Deadline started);
  Deadline NextGraceEnd() const;

 private:
  const State& state_;
  Writer& writer_;
  const Config& config_;
  const Moment& now_;
  const Pressure& pressure_;
  Timers& timers_;
  const Sessions& sessions_;
  Decider& decider_;
  Checkers& checkers_;
};

}  // namespace escrow::core
