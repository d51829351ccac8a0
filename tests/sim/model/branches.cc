#include "tests/sim/model/branches.h"

#include <algorithm>

#include "tests/sim/xa.h"

namespace escrow::sim {
namespace {

using v1::ForceBranchRequest;
using v1::XaRequest;

// As the API documents it.
constexpr Millis kRollbackOnlyIsKept = 1h;

std::string ProducerOf(const std::string& id) { return id.substr(0, id.find('-')); }
std::uint64_t SequenceOf(const std::string& id) { return std::stoull(id.substr(id.find('-') + 1)); }

v1::Outcome OutcomeIf(bool commit) { return commit ? v1::OUTCOME_COMMIT : v1::OUTCOME_ROLLBACK; }

bool BeginsABranch(const XaRequest& request) {
  return request.verb() == XaRequest::START && request.flags() == testing::kTmNoFlags;
}

}  // namespace

bool Branches::Judges(const v1::Command& command) {
  return command.has_xa() || command.has_xa_work() || command.has_list_branches() ||
         command.has_force_branch();
}

Branches::Branch& Branches::Named(const std::string& name) {
  return branches_.at(Owns(name) ? names_.at(name) : name);
}

bool Branches::IsLastOfItsProducer(const std::string& id) const {
  return last_sequences_.at(ProducerOf(id)) == SequenceOf(id);
}

bool Branches::NoteCall(const std::string& id) {
  if (id.empty()) return true;
  std::uint64_t& last = last_sequences_[ProducerOf(id)];
  last = std::max(last, SequenceOf(id));
  return calls_.try_emplace(id, Call{.first_executed = now_}).second;
}

bool Branches::OnCommand(const v1::Command& command) {
  if (command.has_force_branch()) OnForceAsked(command.force_branch());
  if (command.xa().has_xid() && NoteCall(command.xa().id())) OnXaAsked(command.xa());
  const v1::XaWorkRequest& request = command.xa_work();
  if (!command.has_xa_work() || !NoteCall(request.id())) return false;
  // A manager gives up a branch whose work is refused, so it may as well count as added.
  const Branch& branch = Named(xa::NameOf(request.xid()));
  v1::StageRequest stage;
  stage.set_id(branch.transaction);
  stage.set_staged_before(static_cast<std::uint32_t>(WorkOf(branch).operations.value_or(0)));
  *stage.mutable_messages() = request.messages();
  *stage.mutable_receipts() = request.receipts();
  groups_.OnStaged(stage, *ledger_.OnStage(stage));
  return !request.messages().empty();
}

void Branches::OnXaAsked(const XaRequest& request) {
  const std::string name = xa::NameOf(request.xid());
  if (BeginsABranch(request)) {
    names_[request.id()] = name;
    branches_[name] = {.name = name,
                       .transaction = request.id(),
                       .began = world_.clock_travel(),
                       .timeout = Millis(request.timeout_ms())};
    v1::StageRequest stage;
    stage.set_id(request.id());
    return void(ledger_.OnStage(stage));
  }
  Branch& branch = Named(name);
  switch (request.verb()) {
    case XaRequest::START:
      return;
    case XaRequest::END:
      if (request.flags() == testing::kTmSuccess)
        branch.producers[ProducerOf(request.id())].ended = SequenceOf(request.id());
      return;
    case XaRequest::PREPARE:
      ledger_.OnVoteAsked(branch.transaction);
      break;
    case XaRequest::FORGET:
      Reveal(branch.forget_asked);
      break;
    default:
      branch.rollback_asked |= request.verb() == XaRequest::ROLLBACK;
      branch.finishers.try_emplace(request.id(), now_);
      ledger_.OnDecisionAsked(branch.transaction, OutcomeIf(request.verb() == XaRequest::COMMIT),
                              false);
  }
  Reveal(branch.removal_asked);
}

void Branches::OnForceAsked(const ForceBranchRequest& request) {
  Branch& branch = Named(request.name());
  if (request.action() == ForceBranchRequest::FORGET) {
    Reveal(branch.forget_asked);
    return Reveal(branch.removal_asked);
  }
  const v1::Outcome outcome = OutcomeIf(request.action() == ForceBranchRequest::COMMIT);
  branch.forced.insert(outcome);
  branch.rollback_asked |= outcome == v1::OUTCOME_ROLLBACK;
  ledger_.OnDecisionAsked(branch.transaction, outcome, true);
}

void Branches::OnAccepted(const Execution& execution, const v1::Reply& reply) {
  const auto& [command, asked, must_be_refused, travel] = execution;
  if (command.has_list_branches()) return OnListed(reply.list_branches(), asked);
  if (command.has_force_branch())
    return OnForced(command.force_branch(), reply.force_branch(), asked);
  if (command.xa().verb() == XaRequest::RECOVER) return OnRecovered(reply.xa(), asked);
  if (command.has_xa()) return OnCode(command.xa(), reply.xa().code(), asked);
  Call& call = calls_.at(command.xa_work().id());
  Reveal(call.succeeded);
  ledger_.OnState(Named(xa::NameOf(command.xa_work().xid())).transaction,
                  v1::TRANSACTION_STATE_PENDING, call.first_executed);
}

void Branches::OnRefused(const Execution& execution, const v1::Error& error) {
  const v1::Command& command = execution.command;
  const std::string id = command.xa().id() + command.xa_work().id();
  const bool may_be_new = id.empty() || calls_.at(id).succeeded > execution.stamp;
  bool allowed = false;
  if (command.has_force_branch()) {
    allowed = MayRefuseForce(command.force_branch(), error, execution.stamp);
  } else if (error.code() == v1::Error::STALE_ID) {
    // Only a jump of the clock lets a producer id expire.
    allowed = !id.empty() && (!IsLastOfItsProducer(id) || world_.clock_travel() > world_.now());
  } else if (error.code() == v1::Error::STORAGE_FULL || error.code() == v1::Error::RETRY_LATER) {
    allowed = may_be_new && !command.xa_work().messages().empty();
  } else if (command.has_xa_work()) {
    Branch& branch = Named(xa::NameOf(command.xa_work().xid()));
    if (error.code() == v1::Error::CONFLICT) IsDoomed(branch);
    if (error.code() == v1::Error::TRANSACTION_NOT_FOUND) IsUnknown(branch, execution.stamp);
    allowed = error.code() == v1::Error::CONFLICT ||
              error.code() == v1::Error::TRANSACTION_NOT_FOUND ||
              (error.code() == v1::Error::LEASE_LOST && may_be_new &&
               !command.xa_work().receipts().empty());
  }
  world_.Require(allowed, "XA: ", command, " was refused: ", error.message());
}

bool Branches::MayRefuseForce(const ForceBranchRequest& request, const v1::Error& error,
                              Stamp asked) {
  Branch& branch = Named(request.name());
  const bool forgets = request.action() == ForceBranchRequest::FORGET;
  switch (error.code()) {
    case v1::Error::TRANSACTION_NOT_FOUND:
      IsUnknown(branch, asked);
      return true;
    case v1::Error::CONFLICT:
      ledger_.OnDecision(branch.transaction, error.decision());
      return !forgets && error.decision().outcome() !=
                             OutcomeIf(request.action() == ForceBranchRequest::COMMIT);
    case v1::Error::INCOMPLETE:
      if (forgets) return branch.heuristic > asked && branch.rollback_only > asked;
      return request.action() == ForceBranchRequest::COMMIT && branch.prepared > asked;
    default:
      return false;
  }
}

void Branches::OnCode(const XaRequest& request, int code, Stamp asked) {
  Branch& branch = Named(xa::NameOf(request.xid()));
  Call unnumbered{.first_executed = asked};
  Call& call = request.id().empty() ? unnumbered : calls_.at(request.id());
  if (code == testing::kXaOk) {
    if (call.succeeded != kNotYet) world_.Count("repeated XA call");
    Reveal(call.succeeded);
    return OnOk(branch, request, call.first_executed);
  }
  world_.Require(call.succeeded > asked, "promise 5: a repeat of ", request.id(), " got ", code);
  const bool decides = request.verb() == XaRequest::COMMIT || request.verb() == XaRequest::ROLLBACK;
  if (code == testing::kXaRdOnly && request.verb() == XaRequest::PREPARE) {
    world_.Count("read-only branch");
    world_.Require(WorkOf(branch).operations == 0, "XA: ", branch.name, " is not read-only");
    IsEnded(branch);
    Reveal(branch.gone);
  } else if (xa::IsHeuristic(code) && decides) {
    world_.Count("heuristic outcome reported");
    IsThere(branch, asked);
    IsHeuristic(branch, OutcomeIf(code == testing::kXaHeurCom));
    if ((code == testing::kXaHeurCom) != (request.verb() == XaRequest::COMMIT))
      Reveal(branch.contested);
  } else if (xa::IsRolledBack(code)) {
    RequireTrueCause(branch, code);
    IsThere(branch, asked);
    IsDoomed(branch);
    if (decides || request.verb() == XaRequest::PREPARE) Reveal(branch.gone);
  } else if (code == testing::kXaErNota) {
    IsUnknown(branch, asked, request.id());
    // Had it committed, a repeat would have been told so.
    if (request.flags() == testing::kTmOnePhase) IsDoomed(branch);
  } else if (code == testing::kXaErRmErr && BeginsABranch(request)) {
    world_.Count("branch refused at its start");
  } else {
    world_.Require(code == testing::kXaErProto, "XA: ", request, " got ", code);
    OnWrongState(branch, request, asked);
  }
}

void Branches::RequireTrueCause(const Branch& branch, int code) {
  if (code == testing::kXaRbCommFail) world_.Count("branch that lost its stream");
  if (code == testing::kXaRbTimeout) world_.Count("branch that timed out");
  const Millis age = (world_.clock_travel() - branch.began) * world_.scenario.fastest_clock / 100;
  world_.Require(code != testing::kXaRbTimeout || age >= branch.timeout, "XA: ", branch.name,
                 " timed out early");
}

// `asked` is the call's first execution, since a repeat tells of that.
void Branches::OnOk(Branch& branch, const XaRequest& request, Stamp asked) {
  IsThere(branch, asked);
  switch (request.verb()) {
    case XaRequest::START: {
      if (request.flags() != testing::kTmNoFlags)
        world_.Count(request.flags() == testing::kTmJoin ? "joined branch" : "resumed branch");
      std::uint64_t& started = branch.producers[ProducerOf(request.id())].started;
      started = std::max(started, SequenceOf(request.id()));
      return ledger_.OnState(branch.transaction, v1::TRANSACTION_STATE_PENDING, asked);
    }
    case XaRequest::END:
      if (request.flags() == testing::kTmFail) return IsDoomed(branch);
      return ledger_.OnState(branch.transaction, v1::TRANSACTION_STATE_PENDING, asked);
    case XaRequest::PREPARE:
      return WasPrepared(branch);
    case XaRequest::COMMIT:
      world_.Count(request.flags() == testing::kTmOnePhase ? "one-phase commit"
                                                           : "two-phase commit");
      request.flags() == testing::kTmOnePhase ? IsEnded(branch) : WasPrepared(branch);
      return IsFinished(branch, v1::OUTCOME_COMMIT);
    case XaRequest::ROLLBACK:
      if (branch.prepared != kNotYet) world_.Count("rollback of a prepared branch");
      return IsFinished(branch, v1::OUTCOME_ROLLBACK);
    default:
      world_.Count("branch forgotten by its manager");
      return Reveal(branch.gone);
  }
}

void Branches::OnWrongState(const Branch& branch, const XaRequest& request, Stamp asked) {
  world_.Count("XA call in the wrong state");
  const bool is_open = std::ranges::any_of(branch.producers, [](const auto& producer) {
    return producer.second.started > producer.second.ended;
  });
  // A manager that has met a failure does not know where its producers stand.
  const bool cleans_up = request.flags() == testing::kTmFail ||
                         (request.verb() == XaRequest::ROLLBACK && branch.prepared > asked);
  // A producer that has made a later call may have ended the branch since.
  const bool is_early =
      request.verb() == XaRequest::PREPARE && (is_open || !IsLastOfItsProducer(request.id()));
  world_.Require(cleans_up || is_early, "XA: ", request, " was refused as out of turn");
}

void Branches::OnForced(const ForceBranchRequest& request, const v1::ForceBranchResponse& response,
                        Stamp asked) {
  OnInfo(response.branch(), asked);
  Branch& branch = Named(request.name());
  world_.Require(response.branch().name() == branch.name && response.branch().has_decision(),
                 "XA: forcing ", branch.name, " gave ", response);
  if (request.action() == ForceBranchRequest::FORGET) {
    world_.Count("branch forgotten by an operator");
    return Reveal(branch.gone);
  }
  world_.Require(response.repeated() || WorkOf(branch).decided > asked,
                 "promises 1 and 3: ", branch.name, " was decided for the first time twice");
  ledger_.OnOutcome(branch.transaction, OutcomeIf(request.action() == ForceBranchRequest::COMMIT));
}

void Branches::OnRecovered(const v1::XaResponse& response, Stamp asked) {
  std::set<std::string> listed;
  for (const v1::Xid& xid : response.xids()) listed.insert(xa::NameOf(xid));
  world_.Require(
      response.code() == testing::kXaOk && std::cmp_equal(listed.size(), response.xids_size()),
      "XA: RECOVER gave ", response);
  for (auto& [name, branch] : branches_) {
    if (listed.erase(name) == 0) {
      if (branch.prepared < asked) IsUnknown(branch, asked);
      continue;
    }
    IsThere(branch, asked);
    WasPrepared(branch);
    const Work& work = WorkOf(branch);
    if (work.decided < asked) IsHeuristic(branch, work.outcome);
  }
  world_.Require(listed.empty(), "XA: RECOVER lists a branch that nobody started");
}

void Branches::OnListed(const v1::ListBranchesResponse& response, Stamp asked) {
  std::set<std::string> listed;
  for (const v1::BranchInfo& info : response.branches()) {
    OnInfo(info, asked);
    listed.insert(info.name());
  }
  if (!response.next_page_token().empty()) return;
  for (auto& [name, branch] : branches_) {
    if (!listed.contains(name)) IsUnknown(branch, asked);
  }
}

void Branches::OnInfo(const v1::BranchInfo& info, Stamp asked) {
  Branch& branch = Named(info.name());
  IsThere(branch, asked);
  world_.Require(info.transaction_id() == branch.transaction && !info.why().empty() &&
                     (info.contested() ? !branch.finishers.empty() : branch.contested > asked),
                 "XA: ", branch.name, " is shown as ", info);
  if (info.contested()) world_.Count("contested heuristic outcome");
  switch (info.state()) {
    case v1::BRANCH_STATE_ROLLBACK_ONLY:
      IsDoomed(branch);
      return ledger_.OnDecision(branch.transaction, info.decision());
    case v1::BRANCH_STATE_HEURISTIC_COMMIT:
    case v1::BRANCH_STATE_HEURISTIC_ROLLBACK:
      IsHeuristic(branch, OutcomeIf(info.state() == v1::BRANCH_STATE_HEURISTIC_COMMIT));
      return ledger_.OnDecision(branch.transaction, info.decision());
    case v1::BRANCH_STATE_PREPARED:
      WasPrepared(branch);
      world_.Require(info.messages() == WorkOf(branch).messages.size() &&
                         info.messages() + info.acks() == WorkOf(branch).operations,
                     "promise 4: ", branch.name, " is prepared with a part of its work");
      break;
    default:
      world_.Require(branch.prepared > asked, "XA: ", branch.name, " is no longer prepared");
  }
  ledger_.OnState(branch.transaction, v1::TRANSACTION_STATE_PENDING, asked);
}

void Branches::IsThere(Branch& branch, Stamp asked) {
  world_.Require(branch.gone > asked, "promise 1: ", branch.name, " was finished, and is back");
  Reveal(branch.started);
}

void Branches::IsEnded(const Branch& branch) {
  for (const auto& [producer, association] : branch.producers) {
    world_.Require(association.started < association.ended, "promise 4: ", branch.name,
                   " went ahead though ", producer, " has not ended it");
  }
}

void Branches::WasPrepared(Branch& branch) {
  const Work& work = WorkOf(branch);
  world_.Require(
      work.prepare_asked != kNotYet && work.operations > 0 && branch.rollback_only == kNotYet,
      "XA: ", branch.name, " is wrongly called prepared");
  IsEnded(branch);
  if (branch.prepared == kNotYet && !branch.rollback_asked) ledger_.OnPromised(branch.transaction);
  Reveal(branch.prepared);
}

void Branches::IsDoomed(Branch& branch) {
  world_.Require(branch.prepared == kNotYet, "XA: ", branch.name,
                 " was prepared, and then given up");
  ledger_.OnOutcome(branch.transaction, v1::OUTCOME_ROLLBACK);
  Reveal(branch.rollback_only);
}

void Branches::IsHeuristic(Branch& branch, v1::Outcome outcome) {
  world_.Require(branch.forced.contains(outcome) && !branch.finished_by_manager,
                 "XA: ", branch.name, " has a heuristic outcome that no operator gave it");
  WasPrepared(branch);
  ledger_.OnOutcome(branch.transaction, outcome);
  Reveal(branch.heuristic);
}

void Branches::IsFinished(Branch& branch, v1::Outcome outcome) {
  world_.Require(branch.heuristic == kNotYet, "XA: the heuristic outcome of ", branch.name,
                 " was kept from its manager");
  branch.finished_by_manager = true;
  ledger_.OnOutcome(branch.transaction, outcome);
  Reveal(branch.gone);
}

void Branches::IsUnknown(Branch& branch, Stamp asked, const std::string& call) {
  if (branch.started > asked) return;
  // A command may wait at a node while later ones reach the leader.
  const Stamp executed_by = world_.scenario.is_cluster() ? now_ : asked;
  // Had this very call finished it, the answer would be XA_OK again.
  const bool finished = std::ranges::any_of(branch.finishers, [&](const auto& finisher) {
    return finisher.second < executed_by && (call.empty() || finisher.first != call);
  });
  const bool forgotten = branch.forget_asked < executed_by;
  if (branch.heuristic != kNotYet) {
    world_.Require(forgotten, "XA: the heuristic outcome of ", branch.name, " is lost");
  } else if (branch.prepared != kNotYet) {
    world_.Require(finished || (forgotten && !branch.forced.empty()), "XA: the prepared ",
                   branch.name, " is lost");
  } else {
    world_.Require(branch.removal_asked < executed_by ||
                       world_.clock_travel() - branch.began >= kRollbackOnlyIsKept,
                   "promise 1: ", branch.name, " is lost");
  }
  Reveal(branch.gone);
}

void Branches::Close() {
  for (const auto& [name, branch] : branches_) {
    const Work& work = WorkOf(branch);
    if (branch.started == kNotYet) continue;
    if (work.commit_asked == kNotYet || !work.may_roll_back) {
      ledger_.OnOutcome(branch.transaction, OutcomeIf(work.commit_asked != kNotYet));
    }
    world_.Require(branch.prepared == kNotYet || !work.decision ||
                       work.decision->decider() != v1::DECIDER_BROKER,
                   "XA: the broker decided the prepared ", name);
  }
}

}  // namespace escrow::sim
