#include "broker/core/admin/conflicts.h"

#include <algorithm>

#include "broker/core/base/validation.h"
#include "broker/core/delivery/release.h"

namespace escrow::core {
namespace {

// No client's retry key begins like this.
std::string ResendKey(TransactionId id) { return "resend " + id.ToString(); }

Refusal FindRollback(const State& state, History& history, TransactionId id,
                     records::Record& rollback) {
  if (state.transactions.Find(id) != nullptr) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "transaction ", id.ToString(),
                  " is undecided; commit it instead");
  }
  const auto outcome = history.FindOutcome(id);
  if (!outcome.ok()) return RefuseUnreadable(outcome.status());
  if (!*outcome) return RefuseUnknownTransaction(id);
  if (IsCommit(**outcome)) return RefuseDecided(id, DecisionOf(**outcome));
  rollback = **outcome;
  return kAccepted;
}

Refusal ReadMessages(const State& state, History& history, TransactionId id, const Entries& entries,
                     Messages& messages) {
  std::size_t bytes = 0;
  for (const records::Entry& entry : entries) {
    if (entry.on_rollback()) continue;
    bytes += entry.size();
    if (messages.size() == limits::kMessagesPerRequest || bytes > 2 * limits::kBytesPerRequest) {
      return Refuse(v1::Error::TOO_LARGE, "transaction ", id.ToString(),
                    " is too large for one send; use `escrowctl txn export`");
    }
    if (BodyOf(entry).position < state.floor) {
      return Refuse(v1::Error::TOO_LATE, "retention has taken the messages of transaction ",
                    id.ToString());
    }
    auto stored = history.ReadBody(BodyOf(entry));
    if (!stored.ok()) return RefuseUnreadable(stored.status());
    *messages.Add() = std::move(*stored->mutable_message());
  }
  if (!messages.empty()) return kAccepted;
  return Refuse(v1::Error::INVALID_ARGUMENT, "transaction ", id.ToString(),
                " has no message that its rollback withheld");
}

Refusal FindResend(History& history, TransactionId id, std::optional<records::Record>& sent) {
  auto found = history.FindRetryKey(ResendKey(id), Millis::max());
  if (!found.ok()) return RefuseUnreadable(found.status());
  sent = *std::move(found);
  return kAccepted;
}

}  // namespace

Refusal FindRemedies(History& history, const records::Op& conflict, Remedies& remedies) {
  const TransactionId id = IdOf(conflict.id());
  auto dismissal = history.FindDismissal(id);
  if (!dismissal.ok()) return RefuseUnreadable(dismissal.status());
  if (*dismissal && (*dismissal)->op().offset() > conflict.offset()) {
    remedies.dismissal = *std::move(dismissal);
  }
  return FindResend(history, id, remedies.resent);
}

Refusal DismissConflict(Writer& writer, History& history, const v1::DismissConflictRequest& request,
                        Call& call) {
  TransactionId id;
  ESCROW_RETURN_IF_REFUSED(ParseIdForOperator(request.id(), id));
  const auto ops = history.FindOps(id, limits::kHistoryEvents);
  if (!ops.ok()) return RefuseUnreadable(ops.status());
  const auto latest = std::find_if(ops->rbegin(), ops->rend(), [](const records::Record& record) {
    return record.op().has_conflict() || record.op().has_dismissed();
  });
  // A history that is cut short may have a conflict beyond its end.
  const bool is_whole = ops->size() < limits::kHistoryEvents;
  if (is_whole && latest == ops->rend()) {
    return Refuse(v1::Error::TRANSACTION_NOT_FOUND, "transaction ", id.ToString(),
                  " has no conflict; `escrowctl txn conflicts` lists those that have");
  }
  const bool repeated = is_whole && latest->op().has_dismissed();
  call.reply.mutable_dismiss_conflict()->set_repeated(repeated);
  if (repeated) return kAccepted;
  records::Record record;
  writer.StartOp(record, id, call.OperatorName(request.operator_name()))
      .mutable_dismissed()
      ->set_reason(request.reason());
  writer.Write(record);
  return kAccepted;
}

Refusal Resend(const State& state, Writer& writer, History& history, Sender& sender,
               const v1::ResendRequest& request, Call& call) {
  TransactionId id;
  ESCROW_RETURN_IF_REFUSED(ParseIdForOperator(request.id(), id));
  v1::ResendResponse& response = *call.reply.mutable_resend();
  std::optional<records::Record> sent;
  ESCROW_RETURN_IF_REFUSED(FindResend(history, id, sent));
  response.set_repeated(sent.has_value());
  if (!sent) {
    records::Record rollback;
    Messages messages;
    ESCROW_RETURN_IF_REFUSED(FindRollback(state, history, id, rollback));
    ESCROW_RETURN_IF_REFUSED(ReadMessages(state, history, id, MessagesOf(rollback), messages));
    ESCROW_RETURN_IF_REFUSED(ValidateMessages(messages));
    ESCROW_RETURN_IF_REFUSED(sender.WriteSend(std::nullopt, rollback.op().decided().group(),
                                              ResendKey(id), messages, sent.emplace()));
    records::Record record;
    *writer.StartOp(record, id, call.OperatorName(request.operator_name()))
         .mutable_resent()
         ->mutable_as() = sent->sent().id();
    writer.Write(record);
  }
  response.mutable_sent()->set_id(IdOf(sent->sent().id()).ToString());
  AddPlacements(state.topics, *sent, *response.mutable_sent()->mutable_placements());
  return kAccepted;
}

}  // namespace escrow::core
