#include "broker/core/transactions/decide.h"

#include "broker/core/admission.h"
#include "broker/core/base/validation.h"

namespace escrow::core {
namespace {

Refusal CheckMayDecide(const Transaction& transaction, const Verdict& verdict) {
  ESCROW_RETURN_IF_REFUSED(CheckNotCoordinated(transaction));
  if (verdict.outcome != v1::OUTCOME_COMMIT) return kAccepted;
  if (verdict.operations && *verdict.operations != transaction.operations()) {
    return RefuseIncomplete(transaction.id, transaction.operations(), *verdict.operations);
  }
  if (verdict.operations || !transaction.open) return kAccepted;
  return Refuse(
      v1::Error::INCOMPLETE, "transaction ", transaction.id.ToString(),
      " is open, and only its producer knows whether it is complete; it can be rolled back");
}

// A producer's rollback can overtake its own prepare, which must then find the id barred.
bool BarsUnusedId(const State& state, TransactionId id, const Verdict& verdict) {
  if (verdict.outcome != v1::OUTCOME_ROLLBACK || verdict.decider != v1::DECIDER_PRODUCER) {
    return false;
  }
  const Producer* producer = state.FindProducer(id.producer);
  return producer != nullptr && !producer->group.empty() && producer->used.IsUnused(id.sequence);
}

}  // namespace

Refusal Decider::WriteDecision(TransactionId id, const Transaction* transaction,
                               const Verdict& verdict, v1::DecideResponse& response) {
  records::Record record;
  records::Op::Decided& decided = *writer_.StartOp(record, id, verdict.by).mutable_decided();
  decided.set_outcome(verdict.outcome);
  decided.set_decider(verdict.decider);
  if (!verdict.reason.empty()) decided.set_reason(verdict.reason);
  if (transaction != nullptr) {
    decided.set_group(transaction->group->name);
    decided.set_pending_ms(now_.wall_ms - transaction->prepared_at_ms);
    decided.set_checks(transaction->checks);
    for (const Half& half : transaction->halves) half.SaveTo(*decided.add_messages());
    if (transaction->acks) *decided.mutable_acks() = transaction->acks->by_subscription;
    decided.set_keep_leases(verdict.keep_leases);
  } else {
    decided.set_group(state_.producers.at(id.producer).group);
  }
  ESCROW_RETURN_IF_REFUSED(
      releaser_.Place(*decided.mutable_messages(), verdict.outcome == v1::OUTCOME_COMMIT));

  writer_.Write(record);
  AddPlacements(state_.topics, record, *response.mutable_placements());
  return kAccepted;
}

Refusal Decider::Settle(TransactionId id, const Verdict& verdict, v1::DecideResponse& response) {
  const Transaction* transaction = state_.transactions.Find(id);
  if (transaction != nullptr) ESCROW_RETURN_IF_REFUSED(CheckMayDecide(*transaction, verdict));
  if (transaction != nullptr || BarsUnusedId(state_, id, verdict)) {
    if (transaction == nullptr)
      ESCROW_RETURN_IF_REFUSED(rollbacks_of_nothing_.Take(now_, pressure_));
    return WriteDecision(id, transaction, verdict, response);
  }
  const auto outcome = history_.FindOutcome(id);
  if (!outcome.ok()) return RefuseUnreadable(outcome.status());
  if (!*outcome) return RefuseUnknownTransaction(id);
  if (IsCommit(**outcome) != (verdict.outcome == v1::OUTCOME_COMMIT)) {
    if (verdict.decider == v1::DECIDER_PRODUCER &&
        DecisionOf(**outcome).decider() == v1::DECIDER_BROKER) {
      ESCROW_RETURN_IF_REFUSED(CheckNotFenced(state_, id.producer));
    }
    ESCROW_RETURN_IF_REFUSED(conflicts_.Take(now_, pressure_));
    RecordConflict(id, verdict);
    return RefuseDecided(id, DecisionOf(**outcome));
  }
  response.set_repeated(true);
  AddPlacements(state_.topics, **outcome, *response.mutable_placements());
  return kAccepted;
}

Refusal Decider::Conclude(const Transaction& transaction, const Verdict& verdict) {
  v1::DecideResponse unused;
  return WriteDecision(transaction.id, &transaction, verdict, unused);
}

void Decider::RecordConflict(TransactionId id, const Verdict& refused) {
  records::Record record;
  records::Op::Conflict& conflict = *writer_.StartOp(record, id, refused.by).mutable_conflict();
  conflict.set_refused(refused.outcome);
  conflict.set_decider(refused.decider);
  writer_.Write(record);
}

Verdict BrokersRollback(std::string reason) {
  return {v1::OUTCOME_ROLLBACK, v1::DECIDER_BROKER, "broker", std::move(reason)};
}

void Decider::Abort(TransactionId id, std::string reason) {
  Conclude(*state_.transactions.Find(id), BrokersRollback(std::move(reason)));
}

Refusal CheckNotCoordinated(const Transaction& transaction) {
  if (!transaction.coordinated) return kAccepted;
  return Refuse(v1::Error::INVALID_ARGUMENT, "transaction ", transaction.id.ToString(),
                " is an XA branch, which its transaction manager decides; see `escrowctl xa show ",
                transaction.id.ToString(), "`");
}

v1::Error RefuseIncomplete(TransactionId id, std::size_t has, std::size_t expected) {
  return Refuse(v1::Error::INCOMPLETE, "transaction ", id.ToString(), " has ", has,
                " operations, and the request counts on ", expected,
                "; repeat the missing ones first, or roll back");
}

Refusal Decider::Decide(const v1::DecideRequest& request, Call& call,
                        absl::FunctionRef<bool(const Transaction&)> is_unconfirmed) {
  TransactionId id;
  ESCROW_RETURN_IF_REFUSED(ParseId(request.id(), id));
  ESCROW_RETURN_IF_REFUSED(ValidateOutcome(request.outcome()));
  if (const Transaction* transaction = state_.transactions.Find(id)) {
    if (!request.group().empty() && transaction->group->name != request.group())
      return RefuseUnknownTransaction(id);
    if (is_unconfirmed(*transaction)) {
      call.reply.mutable_decide()->set_unconfirmed(true);
      return kAccepted;
    }
  }
  const v1::Decider decider = request.answers_check() ? v1::DECIDER_CHECK : v1::DECIDER_PRODUCER;
  return Settle(
      id,
      {.outcome = request.outcome(),
       .decider = decider,
       .by = call.caller.name,
       .operations = request.has_operations() ? std::optional<std::size_t>(request.operations())
                                              : std::nullopt,
       .keep_leases = request.keep_leases()},
      *call.reply.mutable_decide());
}

Refusal FindUndecided(const State& state, const v1::FindUndecidedRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(
      ValidateCount("the number of ids", request.ids_size(), limits::kPullMessages));
  v1::FindUndecidedResponse& response = *call.reply.mutable_find_undecided();
  response.set_op_offset(state.topics.Get(kOpTopic).next_offset);
  for (const std::string& text : request.ids()) {
    const std::optional<TransactionId> id = TransactionId::Parse(text);
    if (id && state.transactions.Find(*id) != nullptr) response.add_ids(text);
  }
  return kAccepted;
}

Refusal Decider::ForceDecision(const v1::ForceDecisionRequest& request, Call& call) {
  TransactionId id;
  ESCROW_RETURN_IF_REFUSED(ParseIdForOperator(request.id(), id));
  ESCROW_RETURN_IF_REFUSED(ValidateOutcome(request.outcome()));

  const std::string by = call.OperatorName(request.operator_name());
  return Settle(id, {request.outcome(), v1::DECIDER_OPERATOR, by, request.reason()},
                *call.reply.mutable_force_decision());
}

}  // namespace escrow::core
