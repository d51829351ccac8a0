#include "broker/core/base/records.h"

#include "absl/strings/str_cat.h"

namespace escrow::core {

bool ParseKnownRecord(absl::string_view content, records::Record& record) {
  return record.ParseFromArray(content.data(), static_cast<int>(content.size())) &&
         record.kind_case() != records::Record::KIND_NOT_SET &&
         (!record.has_op() || record.op().kind_case() != records::Op::KIND_NOT_SET);
}

bool IsCommit(const records::Record& outcome) {
  return outcome.has_sent() || outcome.op().decided().outcome() == v1::OUTCOME_COMMIT;
}

const Entries& MessagesOf(const records::Record& outcome) {
  return outcome.has_sent() ? outcome.sent().released() : outcome.op().decided().messages();
}

std::size_t CountAcks(const google::protobuf::RepeatedPtrField<records::Acked>& acks) {
  std::size_t count = 0;
  for (const records::Acked& acked : acks) count += acked.offsets_size();
  return count;
}

v1::Decision DecisionOf(const records::Record& outcome) {
  v1::Decision decision;
  decision.set_outcome(IsCommit(outcome) ? v1::OUTCOME_COMMIT : v1::OUTCOME_ROLLBACK);
  decision.set_decided_at_ms(outcome.at_ms());
  if (outcome.has_sent()) {
    decision.set_decider(v1::DECIDER_PRODUCER);
    decision.set_by(ToString(IdOf(outcome.sent().id()).producer));
    decision.set_reason("a plain send");
  } else {
    decision.set_decider(outcome.op().decided().decider());
    decision.set_by(outcome.op().by());
    decision.set_reason(outcome.op().decided().reason());
  }
  return decision;
}

v1::TransactionEvent EventOf(const records::Record& record) {
  using Event = v1::TransactionEvent;
  const records::Op& op = record.op();
  Event event;
  event.set_transaction_id(IdOf(op.id()).ToString());
  event.set_at_ms(record.at_ms());
  event.set_by(op.by());
  switch (op.kind_case()) {
    case records::Op::kDecided:
      event.set_kind(IsCommit(record) ? Event::COMMITTED : Event::ROLLED_BACK);
      event.set_decider(op.decided().decider());
      event.set_detail(op.decided().reason());
      break;
    case records::Op::kChecked:
      event.set_kind(Event::CHECKED);
      event.set_detail(absl::StrCat("check ", op.checked().attempt()));
      break;
    case records::Op::kUnknown:
      event.set_kind(Event::UNKNOWN);
      event.set_detail(op.unknown().detail());
      break;
    case records::Op::kParked:
      event.set_kind(Event::PARKED);
      event.set_detail(op.parked().damage());
      break;
    case records::Op::kCheckRequested:
      event.set_kind(Event::CHECK_REQUESTED);
      break;
    case records::Op::kRollbackUnconfirmed:
      event.set_kind(Event::ROLLBACK_UNCONFIRMED);
      break;
    case records::Op::kConflict:
      event.set_kind(IsConflict(op) ? Event::CONFLICT : Event::REFUSED);
      event.set_decider(op.conflict().decider());
      event.set_detail(op.conflict().refused() == v1::OUTCOME_COMMIT ? "a commit was refused"
                                                                     : "a rollback was refused");
      break;
    case records::Op::kRecalled:
      event.set_kind(Event::RECALLED);
      event.set_detail(MessageId{IdOf(op.id()), op.recalled().part()}.ToString());
      break;
    case records::Op::kVoted:
      event.set_kind(Event::VOTED);
      break;
    case records::Op::kForgotten:
      event.set_kind(Event::FORGOTTEN);
      event.set_detail(op.forgotten().reason());
      break;
    case records::Op::kResent:
      event.set_kind(Event::RESENT);
      event.set_detail(IdOf(op.resent().as()).ToString());
      break;
    case records::Op::kDismissed:
      event.set_kind(Event::DISMISSED);
      event.set_detail(op.dismissed().reason());
      break;
    case records::Op::KIND_NOT_SET:
      break;
  }
  return event;
}

}  // namespace escrow::core
