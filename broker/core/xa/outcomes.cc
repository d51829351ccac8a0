#include "broker/core/xa/outcomes.h"

namespace escrow::core {
namespace {

void WriteBranched(Context& context, records::Record& record, std::optional<CallId> call) {
  if (call) {
    SetId(*record.mutable_branched()->mutable_call(), call->id);
    record.mutable_branched()->set_call_hash(call->hash);
  }
  context.Write(record);
}

}  // namespace

void NoteCall(Context& context, CallId call) {
  records::Record record;
  WriteBranched(context, record, call);
}

void SaveBranch(Context& context, const records::Branch& branch, std::optional<CallId> call) {
  records::Record record;
  *record.mutable_branched()->mutable_now() = branch;
  WriteBranched(context, record, call);
}

void DropBranch(Context& context, const v1::Xid& xid, std::optional<CallId> call) {
  records::Record record;
  *record.mutable_branched()->mutable_gone() = xid;
  WriteBranched(context, record, call);
}

Refusal Overrule(Context& context, records::Branch& branch, const Verdict& verdict, xa::Code code) {
  const Transaction& transaction = *context.state.transactions.Find(IdOf(branch.transaction()));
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
  decision.set_decided_at_ms(context.now.wall_ms);
  return Conclude(context, transaction, verdict);
}

void Doom(Context& context, records::Branch branch, xa::Code code, std::string reason) {
  Overrule(context, branch, BrokersRollback(std::move(reason)), code);
  SaveBranch(context, branch);
}

void NoteForgotten(Context& context, const records::Branch& branch, const std::string& by,
                   const std::string& reason) {
  records::Record record;
  context.StartOp(record, IdOf(branch.transaction()), by).mutable_forgotten()->set_reason(reason);
  context.Write(record);
}

}  // namespace escrow::core
