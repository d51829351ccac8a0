#include "broker/core/transactions/xa/outcomes.h"

namespace escrow::core {
namespace {

void WriteBranched(Writer& writer, records::Record& record, std::optional<CallId> call) {
  if (call) {
    SetId(*record.mutable_branched()->mutable_call(), call->id);
    record.mutable_branched()->set_call_hash(call->hash);
  }
  writer.Write(record);
}

}  // namespace

void BranchOutcomes::NoteCall(CallId call) {
  records::Record record;
  WriteBranched(writer_, record, call);
}

void BranchOutcomes::SaveBranch(const records::Branch& branch, std::optional<CallId> call) {
  records::Record record;
  *record.mutable_branched()->mutable_now() = branch;
  WriteBranched(writer_, record, call);
}

void BranchOutcomes::DropBranch(const v1::Xid& xid, std::optional<CallId> call) {
  records::Record record;
  *record.mutable_branched()->mutable_gone() = xid;
  WriteBranched(writer_, record, call);
}

Refusal BranchOutcomes::Overrule(records::Branch& branch, const Verdict& verdict, xa::Code code) {
  const Transaction& transaction = *state_.transactions.Find(IdOf(branch.transaction()));
  branch.set_messages(static_cast<std::uint32_t>(transaction.halves.size()));
  branch.set_acks(static_cast<std::uint32_t>(transaction.operations() - branch.messages()));
  branch.clear_active();
  branch.clear_suspended();
  branch.set_code(code);
  v1::Decision& decision = *branch.mutable_decision();
  decision.set_outcome(verdict.outcome);
  decision.set_decider(verdict.decider);
  decision.set_by(verdict.by);
  decision.set_reason(verdict.reason);
  decision.set_decided_at_ms(now_.wall_ms);
  return decider_.Conclude(transaction, verdict);
}

void BranchOutcomes::MarkRollbackOnly(records::Branch branch, xa::Code code, std::string reason) {
  Overrule(branch, BrokersRollback(std::move(reason)), code);
  SaveBranch(branch);
}

void BranchOutcomes::NoteForgotten(const records::Branch& branch, const std::string& by,
                                   const std::string& reason) {
  records::Record record;
  writer_.StartOp(record, IdOf(branch.transaction()), by).mutable_forgotten()->set_reason(reason);
  writer_.Write(record);
}

absl::string_view WordFor(v1::BranchState state) {
  switch (state) {
    case v1::BRANCH_STATE_ACTIVE:
      return "active";
    case v1::BRANCH_STATE_SUSPENDED:
      return "suspended";
    case v1::BRANCH_STATE_IDLE:
      return "idle";
    case v1::BRANCH_STATE_PREPARED:
      return "prepared";
    case v1::BRANCH_STATE_ROLLBACK_ONLY:
      return "rollback-only";
    default:
      return "heuristically completed";
  }
}

v1::Error RefuseUnknownBranch(absl::string_view name) {
  return Refuse(v1::Error::TRANSACTION_NOT_FOUND, "branch ", Quote(name),
                " is not found: it never began, or is finished; see `escrowctl xa list`");
}

}  // namespace escrow::core
