#include "broker/core/transactions/check_answers.h"

#include "broker/core/base/validation.h"
#include "common/utf8.h"

namespace escrow::core {

Refusal CheckAnswers::Decide(const v1::DecideRequest& request, Call& call) {
  return decider_.Decide(request, call, [&](const Transaction& transaction) {
    return OnDecision(transaction, request, call.session);
  });
}

void CheckAnswers::OnPrepare(const v1::PrepareRequest& request) {
  if (request.client() == 0) return;
  Checker* sender = checkers_.Find(request.group(), ClientId{request.client()});
  if (sender != nullptr) sender->has_callback = true;
}

Refusal CheckAnswers::Answer(const v1::AnswerRequest& request, Call& call) {
  TransactionId id;
  ESCROW_RETURN_IF_REFUSED(ParseId(request.id(), id));
  v1::AnswerResponse& response = *call.reply.mutable_answer();
  const Transaction* transaction = state_.transactions.Find(id);
  Checker* checker = checkers_.Find(call.session);
  if (checker != nullptr) {
    checker->has_callback = true;
    checker->silent = false;
  }
  if (request.outcome() == v1::OUTCOME_UNSPECIFIED) {
    if (checker && transaction && timers_.transactions.Of(*transaction).progress &&
        IsSender(*checker, *transaction)) {
      timers_.transactions.Of(*transaction).progress->sender_cannot_tell = !request.running();
    }
    checks_.EndUndecided(call.session, id, TruncateUtf8(request.detail(), limits::kRemark),
                         /*pass_on=*/false);
    return kAccepted;
  }
  ESCROW_RETURN_IF_REFUSED(ValidateOutcome(request.outcome()));
  const Session& session = call.caller;
  const Producer* producer = session.producer ? state_.FindProducer(*session.producer) : nullptr;
  if (transaction && (producer == nullptr || producer->group != transaction->group->name)) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "only a producer of group ",
                  transaction->group->name, " can answer for ", request.id(),
                  "; register in that group first");
  }
  if (transaction && request.outcome() == v1::OUTCOME_ROLLBACK &&
      grace_.IsRollbackUnconfirmed(*transaction, session.client, call.session)) {
    checks_.TakeUnconfirmedRollback(*transaction, checker ? checker->client : session.client,
                                    call.session);
    response.set_unconfirmed(true);
    return kAccepted;
  }
  v1::DecideResponse unused;
  return decider_.Settle(id, {request.outcome(), v1::DECIDER_CHECK, session.name}, unused);
}

bool CheckAnswers::OnDecision(const Transaction& transaction, const v1::DecideRequest& request,
                              SessionId session) {
  const ClientId client{request.client()};
  if (client == ClientId::kNone && !request.answers_check()) return false;
  if (Checker* checker = checkers_.Find(transaction.group->name, client)) {
    checker->has_callback = true;
    if (request.answers_check()) checker->silent = false;
  }
  if (request.outcome() != v1::OUTCOME_ROLLBACK ||
      !grace_.IsRollbackUnconfirmed(transaction, client, session)) {
    return false;
  }
  checks_.TakeUnconfirmedRollback(transaction, client, session);
  return true;
}

}  // namespace escrow::core
