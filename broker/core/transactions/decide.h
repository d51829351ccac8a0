// The rules for commit and rollback: one final answer, whoever gives it.
#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "broker/core/delivery/rations.h"
#include "broker/core/delivery/release.h"
#include "broker/core/sessions.h"
#include "broker/core/writer.h"

namespace escrow::core {

struct Verdict {
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
  v1::Decider decider = v1::DECIDER_UNSPECIFIED;
  std::string by;
  std::string reason;
  // How many a commit counts on.
  std::optional<std::size_t> operations;
  bool keep_leases = false;
};

Verdict BrokersRollback(std::string reason);

// An XA branch is reached only through its Xid.
Refusal CheckNotCoordinated(const Transaction& transaction);

v1::Error RefuseIncomplete(TransactionId id, std::size_t has, std::size_t expected);

Refusal FindUndecided(const State& state, const v1::FindUndecidedRequest& request, Call& call);

class Decider {
 public:
  Decider(const State& state, Writer& writer, History& history, const Moment& now,
          const Pressure& pressure, Releaser& releaser)
      : state_(state),
        writer_(writer),
        history_(history),
        now_(now),
        pressure_(pressure),
        releaser_(releaser) {}

  // The first verdict wins. A repeat of it is accepted; the opposite is refused and recorded.
  Refusal Settle(TransactionId id, const Verdict& verdict, v1::DecideResponse& response);

  // Decides without asking whether the verdict's author may. A rollback is never refused.
  Refusal Conclude(const Transaction& transaction, const Verdict& verdict);
  void RecordConflict(TransactionId id, const Verdict& refused);
  // Rolls an undecided transaction back, in the broker's name.
  void Abort(TransactionId id, std::string reason);

  // `is_unconfirmed` may take the request as an unconfirmed rollback, which decides nothing yet.
  Refusal Decide(const v1::DecideRequest& request, Call& call,
                 absl::FunctionRef<bool(const Transaction&)> is_unconfirmed);
  Refusal ForceDecision(const v1::ForceDecisionRequest& request, Call& call);

 private:
  // `transaction` is null for an id that is rolled back before it has arrived.
  Refusal WriteDecision(TransactionId id, const Transaction* transaction, const Verdict& verdict,
                        v1::DecideResponse& response);

  const State& state_;
  Writer& writer_;
  History& history_;
  const Moment& now_;
  const Pressure& pressure_;
  Releaser& releaser_;
  WriteRation rollbacks_of_nothing_;
  WriteRation conflicts_;
};

}  // namespace escrow::core
