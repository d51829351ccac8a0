#include "broker/core/deciding.h"

#include "broker/core/releasing.h"
#include "broker/core/validation.h"

namespace escrow::core {
namespace {

// `transaction` is null for an id that is rolled back before it has arrived.
Refusal WriteDecision(Context& context, TransactionId id, const Transaction* transaction,
                      const Verdict& verdict, v1::DecideResponse& response) {
  records::Record record;
  records::Op::Decided& decided = *context.StartOp(record, id, verdict.by).mutable_decided();
  decided.set_outcome(verdict.outcome);
  decided.set_decider(verdict.decider);
  if (!verdict.reason.empty()) decided.set_reason(verdict.reason);
  if (transaction != nullptr) {
    decided.set_group(transaction->group->name);
    decided.set_pending_ms(context.now.wall_ms - transaction->prepared_at_ms);
    decided.set_checks(transaction->checks);
    for (const Half& half : transaction->halves) half.SaveTo(*decided.add_messages());
  } else {
    decided.set_group(context.state.producers.at(id.producer).group);
  }
  if (verdict.outcome == v1::OUTCOME_COMMIT) {
    ESCROW_RETURN_IF_REFUSED(Place(context, *decided.mutable_messages()));
  }
  if (transaction != nullptr && transaction->due == kNever)
    context.moot_checks.emplace_back(transaction->last_asked, id);
  context.Write(record);
  AddPlacements(context.state.topics, record, *response.mutable_placements());
  return kAccepted;
}

// A producer's rollback can overtake its own prepare, which must then find the id barred.
bool BarsUnusedId(Context& context, TransactionId id, const Verdict& verdict) {
  if (verdict.outcome != v1::OUTCOME_ROLLBACK || verdict.decider != v1::DECIDER_PRODUCER) {
    return false;
  }
  const Producer* producer = context.state.FindProducer(id.producer);
  return producer != nullptr && !producer->group.empty() && producer->used.IsUnused(id.sequence);
}

v1::Error RecordConflict(Context& context, TransactionId id, const Verdict& refused,
                         const records::Record& outcome) {
  records::Record record;
  records::Op::Conflict& conflict = *context.StartOp(record, id, refused.by).mutable_conflict();
  conflict.set_refused(refused.outcome);
  conflict.set_decider(refused.decider);
  context.Write(record);
  return RefuseDecided(id, DecisionOf(outcome));
}

}  // namespace

Refusal Settle(Context& context, TransactionId id, const Verdict& verdict,
               v1::DecideResponse& response) {
  const Transaction* transaction = context.state.transactions.Find(id);
  if (transaction != nullptr || BarsUnusedId(context, id, verdict)) {
    return WriteDecision(context, id, transaction, verdict, response);
  }
  const auto outcome = context.history.FindOutcome(id);
  if (!outcome.ok()) return RefuseUnreadable(outcome.status());
  if (!*outcome) return RefuseUnknownTransaction(id);
  if (IsCommit(**outcome) != (verdict.outcome == v1::OUTCOME_COMMIT)) {
    return RecordConflict(context, id, verdict, **outcome);
  }
  response.set_repeated(true);
  AddPlacements(context.state.topics, **outcome, *response.mutable_placements());
  return kAccepted;
}

Refusal Decide(Context& context, const v1::DecideRequest& request, Call& call) {
  TransactionId id;
  ESCROW_RETURN_IF_REFUSED(ParseId(request.id(), id));
  ESCROW_RETURN_IF_REFUSED(ValidateOutcome(request.outcome()));
  if (!request.group().empty()) {
    const Transaction* transaction = context.state.transactions.Find(id);
    if (transaction && transaction->group->name != request.group())
      return RefuseUnknownTransaction(id);
  }
  const v1::Decider decider = request.answers_check() ? v1::DECIDER_CHECK : v1::DECIDER_PRODUCER;
  return Settle(context, id, {request.outcome(), decider, context.sessions.Get(call.session).name},
                *call.reply.mutable_decide());
}

Refusal FindUndecided(Context& context, const v1::FindUndecidedRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(
      ValidateCount("the number of ids", request.ids_size(), limits::kPullMessages));
  v1::FindUndecidedResponse& response = *call.reply.mutable_find_undecided();
  for (const std::string& text : request.ids()) {
    const std::optional<TransactionId> id = TransactionId::Parse(text);
    if (id && context.state.transactions.Find(*id) != nullptr) response.add_ids(text);
  }
  return kAccepted;
}

Refusal ForceDecision(Context& context, const v1::ForceDecisionRequest& request, Call& call) {
  TransactionId id;
  ESCROW_RETURN_IF_REFUSED(ParseIdForOperator(request.id(), id));
  ESCROW_RETURN_IF_REFUSED(ValidateOutcome(request.outcome()));
  ESCROW_RETURN_IF_REFUSED(ValidateOperator(request.operator_name(), request.reason()));
  const std::string& by = request.operator_name().empty() ? context.sessions.Get(call.session).name
                                                          : request.operator_name();
  return Settle(context, id, {request.outcome(), v1::DECIDER_OPERATOR, by, request.reason()},
                *call.reply.mutable_force_decision());
}

}  // namespace escrow::core
