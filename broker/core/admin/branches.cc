#include "broker/core/admin/branches.h"

#include "absl/strings/ascii.h"
#include "broker/core/base/validation.h"

namespace escrow::core {
namespace {

Refusal FindBranch(const Branches& branches, const std::string& name, records::Branch& branch) {
  const std::optional<TransactionId> id = TransactionId::Parse(name);
  const records::Branch* found =
      id ? branches.Find(*id) : branches.Find(absl::AsciiStrToLower(name));
  if (found == nullptr) return RefuseUnknownBranch(name);
  branch = *found;
  return kAccepted;
}

Refusal ForceForget(BranchOutcomes& branch_outcomes, const records::Branch& branch,
                    const Verdict& verdict) {
  if (!branch.has_decision()) {
    return Refuse(v1::Error::INCOMPLETE, "branch ", NameOf(branch.xid()), " is ",
                  WordFor(StateOf(branch)), "; only one that has been decided can be forgotten");
  }
  branch_outcomes.NoteForgotten(branch, verdict.by, verdict.reason);
  branch_outcomes.DropBranch(branch.xid());
  return kAccepted;
}

}  // namespace

Refusal BranchAdmin::ListBranches(const v1::ListBranchesRequest& request, Call& call) {
  int page_size = 0;
  ESCROW_RETURN_IF_REFUSED(ParsePageSize(request.page_size(), page_size));
  v1::ListBranchesResponse& response = *call.reply.mutable_list_branches();
  response.set_listed_at_ms(now_.wall_ms);
  const Branches::ByName& all = state_.branches.by_name();
  std::size_t examined = 0;
  for (auto next = all.lower_bound(request.page_token()); next != all.end(); ++next) {
    if (!call.MayList("", next->second.group())) continue;
    if (response.branches_size() == page_size || ++examined > limits::kExaminedPerPage) {
      response.set_next_page_token(next->first);
      break;
    }
    const records::Branch& branch = next->second;
    if (request.state() == v1::BRANCH_STATE_UNSPECIFIED || request.state() == StateOf(branch)) {
      DescribeBranch(branch, *response.add_branches());
    }
  }
  return kAccepted;
}

Refusal BranchAdmin::GetBranch(const v1::GetBranchRequest& request, Call& call) {
  records::Branch branch;
  ESCROW_RETURN_IF_REFUSED(FindBranch(state_.branches, request.name(), branch));
  DescribeBranch(branch, *call.reply.mutable_get_branch()->mutable_branch());
  return kAccepted;
}

Refusal BranchAdmin::ForceBranch(const v1::ForceBranchRequest& request, Call& call) {
  using Request = v1::ForceBranchRequest;
  if (request.action() == Request::ACTION_UNSPECIFIED ||
      !Request::Action_IsValid(request.action())) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "the action must be COMMIT, ROLLBACK or FORGET");
  }

  records::Branch branch;
  ESCROW_RETURN_IF_REFUSED(FindBranch(state_.branches, request.name(), branch));
  const Verdict verdict{
      request.action() == Request::COMMIT ? v1::OUTCOME_COMMIT : v1::OUTCOME_ROLLBACK,
      v1::DECIDER_OPERATOR, call.OperatorName(request.operator_name()), request.reason()};
  v1::ForceBranchResponse& response = *call.reply.mutable_force_branch();
  ESCROW_RETURN_IF_REFUSED(request.action() == Request::FORGET
                               ? ForceForget(branch_outcomes_, branch, verdict)
                               : ForceOutcome(branch, verdict, response));
  DescribeBranch(branch, *response.mutable_branch());
  return kAccepted;
}

std::string WhyWaiting(const State& state, const Moment& now, const Timers& timers,
                       const records::Branch& branch) {
  if (StateOf(branch) == v1::BRANCH_STATE_PREPARED) {
    return "its transaction manager has prepared it, and has yet to commit or roll back";
  }
  if (StateOf(branch) == v1::BRANCH_STATE_ROLLBACK_ONLY) {
    return "it is rolled back, and its transaction manager has yet to hear that";
  }
  if (branch.has_decision()) {
    return branch.contested()
               ? "its transaction manager wanted the opposite; mend the data, then forget it"
               : "an operator decided it, which is reported until it is forgotten";
  }
  const Deadline due =
      timers.transactions.Of(*state.transactions.Find(IdOf(branch.transaction()))).due;
  return absl::StrCat("it is ", WordFor(StateOf(branch)),
                      ", and is rolled back unless it is prepared in ",
                      FormatDuration(Millis(now.MillisUntil(due))));
}

void BranchAdmin::DescribeBranch(const records::Branch& branch, v1::BranchInfo& info) const {
  const TransactionId id = IdOf(branch.transaction());
  info.set_name(NameOf(branch.xid()));
  *info.mutable_xid() = branch.xid();
  info.set_state(StateOf(branch));
  info.set_transaction_id(id.ToString());
  info.set_group(branch.group());
  info.set_started_at_ms(branch.started_at_ms());
  info.set_prepared_at_ms(branch.prepared_at_ms());
  info.set_why(WhyWaiting(state_, now_, timers_, branch));
  info.set_contested(branch.contested());
  if (const Transaction* transaction = state_.transactions.Find(id)) {
    info.set_messages(static_cast<std::uint32_t>(transaction->halves.size()));
    info.set_acks(static_cast<std::uint32_t>(transaction->operations() - info.messages()));
  } else {
    info.set_messages(branch.messages());
    info.set_acks(branch.acks());
    *info.mutable_decision() = branch.decision();
  }
}

Refusal BranchAdmin::ForceOutcome(records::Branch& branch, const Verdict& verdict,
                                  v1::ForceBranchResponse& response) {
  const bool commit = verdict.outcome == v1::OUTCOME_COMMIT;
  if (branch.has_decision()) {
    response.set_repeated(true);
    if (branch.decision().outcome() == verdict.outcome) return kAccepted;
    decider_.RecordConflict(IdOf(branch.transaction()), verdict);
    return RefuseDecided(IdOf(branch.transaction()), branch.decision());
  }
  xa::Code code = commit ? xa::kHeuristicCommit : xa::kHeuristicRollback;
  if (StateOf(branch) != v1::BRANCH_STATE_PREPARED) {
    if (commit) {
      return Refuse(v1::Error::INCOMPLETE, "branch ", NameOf(branch.xid()),
                    " is not prepared, so its work may be incomplete; it can be rolled back");
    }
    code = xa::kRolledBack;
  }
  ESCROW_RETURN_IF_REFUSED(branch_outcomes_.Overrule(branch, verdict, code));
  branch_outcomes_.SaveBranch(branch);
  return kAccepted;
}

}  // namespace escrow::core
