#include "broker/core/transactions/xa/calls.h"

#include <algorithm>

#include "broker/core/admission.h"

namespace escrow::core {
namespace {

using Associations = google::protobuf::RepeatedField<std::uint64_t>;

bool IsAmong(const Associations& associations, ProducerId producer) {
  return std::ranges::count(associations, Raw(producer)) > 0;
}

// Tells whether it was there.
bool Dissociate(Associations& associations, ProducerId producer) {
  const auto found = std::ranges::find(associations, Raw(producer));
  if (found == associations.end()) return false;
  associations.erase(found);
  return true;
}

bool IsValid(const v1::Xid& xid) {
  return xid.format_id() != -1 && !xid.global_id().empty() &&
         xid.global_id().size() <= limits::kXidPart && xid.qualifier().size() <= limits::kXidPart;
}

bool TakesFlags(v1::XaRequest::Verb verb, std::uint32_t flags) {
  // No call ever waits.
  if (verb == v1::XaRequest::START || verb == v1::XaRequest::COMMIT) flags &= ~xa::kNoWait;
  switch (verb) {
    case v1::XaRequest::START:
      return flags == xa::kNoFlags || flags == xa::kJoin || flags == xa::kResume;
    case v1::XaRequest::END:
      return flags == xa::kSuccess || flags == xa::kSuspend || flags == xa::kFail;
    case v1::XaRequest::COMMIT:
      return flags == xa::kNoFlags || flags == xa::kOnePhase;
    default:
      return flags == xa::kNoFlags;
  }
}

// Only calls that succeed are recorded, so the answer to a repeat is known without looking it up.
Refusal IdentifyCall(const State& state, const auto& request, const std::string& what, CallId& call,
                     bool& repeated) {
  ESCROW_RETURN_IF_REFUSED(ParseId(request.id(), call.id));
  call.hash = Raw(HashOrderingKey(absl::StrCat(what, " ", NameOf(request.xid()))));
  const TransactionId id = call.id;
  const Producer* producer = state.FindProducer(id.producer);
  if (producer == nullptr || producer->group.empty()) {
    return RefuseStale(id, "is of a producer that is unknown here or has expired");
  }
  repeated = id.sequence == producer->last_xa_call;
  if (repeated && call.hash != producer->last_xa_call_hash) return RefuseReuse(id);
  if (repeated || (id.sequence > producer->last_xa_call && producer->used.IsUnused(id.sequence))) {
    return kAccepted;
  }
  return RefuseStale(id, "has been used, or overtaken by a later XA call");
}

// What is wrong with the call whatever the state, if anything.
std::optional<std::pair<xa::Code, std::string>> FindFault(const v1::XaRequest& request) {
  if ((request.flags() & xa::kAsync) != 0) {
    return {{xa::kNoAsync, "asynchronous calls are not supported"}};
  }
  if (request.verb() == v1::XaRequest::VERB_UNSPECIFIED ||
      !v1::XaRequest::Verb_IsValid(request.verb())) {
    return {{xa::kInvalid, "the request has no known verb"}};
  }
  if (!TakesFlags(request.verb(), request.flags())) {
    return {
        {xa::kInvalid, absl::StrCat(v1::XaRequest::Verb_Name(request.verb()),
                                    " does not take the flags 0x", absl::Hex(request.flags()))}};
  }
  if (request.verb() != v1::XaRequest::RECOVER && !IsValid(request.xid())) {
    return {{xa::kInvalid,
             "an Xid has a format id other than -1, a global id of 1 to 64 bytes and a qualifier "
             "of up to 64"}};
  }
  if (const Refusal refusal =
          ValidateDuration("the time-out", request.timeout_ms(), limits::kCheckWait)) {
    return {{xa::kInvalid, refusal->message()}};
  }
  return std::nullopt;
}

void Recover(const Branches& branches, v1::XaResponse& response) {
  for (const auto& [name, branch] : branches.by_name()) {
    if (branch.prepared_at_ms() != 0) *response.add_xids() = branch.xid();
  }
}

}  // namespace

// One call about one branch, with flags and Xid that are valid.
class XaCalls::OnBranch {
 public:
  OnBranch(XaCalls& owner, const v1::XaRequest& request, std::optional<CallId> id, Call& call)
      : owner_(owner),
        request_(request),
        id_(id),
        by_(call.caller.name),
        key_(call.caller.principal),
        response_(*call.reply.mutable_xa()) {}

  Refusal Run() {
    const records::Branch* known = owner_.state_.branches.Find(name_);
    if (request_.verb() == v1::XaRequest::START && !Has(xa::kJoin) && !Has(xa::kResume)) {
      return known != nullptr ? Say(xa::kDuplicateXid, "exists already") : Begin();
    }
    if (known == nullptr) return Say(xa::kUnknownXid, "is unknown here, or finished");
    branch_ = *known;
    switch (StateOf(branch_)) {
      case v1::BRANCH_STATE_PREPARED:
        return OnPrepared();
      case v1::BRANCH_STATE_ROLLBACK_ONLY:
        return OnRollbackOnly();
      case v1::BRANCH_STATE_HEURISTIC_COMMIT:
      case v1::BRANCH_STATE_HEURISTIC_ROLLBACK:
        return OnHeuristic();
      default:
        return OnUnprepared();
    }
  }

 private:
  Refusal Begin() {
    if (const std::size_t limit = owner_.config_.max_branches;
        owner_.state_.branches.by_name().size() >= limit) {
      return Say(xa::kResourceError, absl::StrCat("cannot begin: the broker is at its limit of ",
                                                  limit, " branches; see `escrowctl xa list`"));
    }
    const std::uint32_t timeout_ms =
        request_.timeout_ms() > 0 ? request_.timeout_ms() : ToMillis(limits::kDefaultOpenTimeout);
    if (const Refusal refusal = owner_.stager_.Append(
            {.id = Id(), .wait_ms = timeout_ms, .coordinated = true, .quota_holder = key_})) {
      return Say(xa::kResourceError, "cannot begin: " + refusal->message());
    }
    *branch_.mutable_xid() = request_.xid();
    branch_.mutable_xid()->DiscardUnknownFields();
    SetId(*branch_.mutable_transaction(), Id());
    branch_.set_group(transaction().group->name);
    branch_.set_started_at_ms(owner_.now_.wall_ms);
    branch_.add_active(Raw(Id().producer));
    return Save();
  }

  Refusal OnUnprepared() {
    if (Is(v1::XaRequest::START)) return Has(xa::kJoin) ? Join() : Resume();
    if (Is(v1::XaRequest::END)) return End();
    if (StateOf(branch_) != v1::BRANCH_STATE_IDLE) return SayOutOfTurn();
    if (Is(v1::XaRequest::PREPARE)) return Prepare();
    if (Is(v1::XaRequest::ROLLBACK)) return Finish(v1::OUTCOME_ROLLBACK);
    return Has(xa::kOnePhase) ? Finish(v1::OUTCOME_COMMIT) : SayOutOfTurn();
  }

  Refusal OnPrepared() {
    if (Is(v1::XaRequest::ROLLBACK)) return Finish(v1::OUTCOME_ROLLBACK);
    if (Is(v1::XaRequest::COMMIT) && !Has(xa::kOnePhase)) return Finish(v1::OUTCOME_COMMIT);
    return SayOutOfTurn();
  }

  Refusal OnRollbackOnly() {
    if (Is(v1::XaRequest::ROLLBACK)) return Drop();
    if (Is(v1::XaRequest::PREPARE) || Has(xa::kOnePhase)) {
      owner_.branch_outcomes_.DropBranch(branch_.xid());
    } else if (!Is(v1::XaRequest::START) && !Is(v1::XaRequest::END)) {
      return SayOutOfTurn();
    }
    return SayOutcome();
  }

  Refusal OnHeuristic() {
    if (Is(v1::XaRequest::FORGET)) {
      owner_.branch_outcomes_.NoteForgotten(branch_, by_, "its transaction manager has taken note");
      return Drop();
    }
    if (!Is(v1::XaRequest::COMMIT) && !Is(v1::XaRequest::ROLLBACK)) return SayOutOfTurn();
    const v1::Outcome wanted =
        Is(v1::XaRequest::COMMIT) ? v1::OUTCOME_COMMIT : v1::OUTCOME_ROLLBACK;
    // A manager may ask again for days, which makes it no more of a conflict.
    if (wanted != branch_.decision().outcome() && !branch_.contested()) {
      owner_.decider_.RecordConflict(IdOf(branch_.transaction()), ManagersVerdict(wanted));
      branch_.set_contested(true);
      owner_.branch_outcomes_.SaveBranch(branch_);
    }
    return SayOutcome();
  }

  Refusal Join() {
    const ProducerId producer = Id().producer;
    if (IsAmong(branch_.active(), producer) || IsAmong(branch_.suspended(), producer)) {
      return Say(xa::kOutOfTurn, "has this session's work already; end or resume that");
    }
    if (branch_.active_size() + branch_.suspended_size() >= limits::kAssociations) {
      return Say(xa::kResourceError,
                 absl::StrCat("is at its limit of ", limits::kAssociations, " sessions at a time"));
    }
    branch_.add_active(Raw(producer));
    return Save();
  }

  Refusal Resume() {
    if (!Dissociate(*branch_.mutable_suspended(), Id().producer)) {
      return Say(xa::kOutOfTurn, "was not suspended by this session");
    }
    branch_.add_active(Raw(Id().producer));
    return Save();
  }

  Refusal End() {
    const ProducerId producer = Id().producer;
    if (!Dissociate(*branch_.mutable_active(), producer) &&
        (Has(xa::kSuspend) || !Dissociate(*branch_.mutable_suspended(), producer))) {
      return Say(xa::kOutOfTurn, "is not active in this session");
    }
    if (Has(xa::kSuspend)) branch_.add_suspended(Raw(producer));
    if (Has(xa::kFail)) {
      owner_.branch_outcomes_.Overrule(
          branch_, ManagersVerdict(v1::OUTCOME_ROLLBACK, "its work failed"), xa::kRolledBack);
    }
    return Save();
  }

  // Its leases, quotas and topics were secured as each operation was added.
  Refusal Prepare() {
    if (transaction().operations() == 0) {
      ESCROW_RETURN_IF_REFUSED(owner_.decider_.Conclude(
          transaction(), ManagersVerdict(v1::OUTCOME_COMMIT, "read-only")));
      owner_.branch_outcomes_.DropBranch(branch_.xid());
      response_.set_code(xa::kReadOnly);
      return kAccepted;
    }
    ESCROW_RETURN_IF_REFUSED(owner_.stager_.Append({.id = transaction().id, .open = false}));
    records::Record record;
    owner_.writer_.StartOp(record, transaction().id, by_).mutable_voted();
    owner_.writer_.Write(record);
    branch_.set_prepared_at_ms(owner_.now_.wall_ms);
    return Save();
  }

  Refusal Finish(v1::Outcome outcome) {
    ESCROW_RETURN_IF_REFUSED(owner_.decider_.Conclude(transaction(), ManagersVerdict(outcome)));
    return Drop();
  }

  Refusal Save() {
    owner_.branch_outcomes_.SaveBranch(branch_, id_);
    return kAccepted;
  }

  Refusal Drop() {
    owner_.branch_outcomes_.DropBranch(branch_.xid(), id_);
    return kAccepted;
  }

  Refusal Say(int code, absl::string_view predicate) {
    response_.set_code(code);
    response_.set_detail(absl::StrCat("branch ", name_, " ", predicate));
    return kAccepted;
  }

  Refusal SayOutcome() {
    const v1::Decision& decision = branch_.decision();
    const bool has_own_reason =
        decision.decider() != v1::DECIDER_BROKER && !decision.reason().empty();
    return Say(branch_.code(), absl::StrCat("was ", Describe(decision),
                                            has_own_reason ? ": " + Quote(decision.reason()) : ""));
  }

  Refusal SayOutOfTurn() {
    return Say(xa::kOutOfTurn, absl::StrCat("is ", WordFor(StateOf(branch_)),
                                            ", in which state XA does not allow this call"));
  }

  Verdict ManagersVerdict(v1::Outcome outcome, std::string reason = "") const {
    return {outcome, v1::DECIDER_MANAGER, by_, std::move(reason)};
  }

  bool Is(v1::XaRequest::Verb verb) const { return request_.verb() == verb; }
  bool Has(std::uint32_t flag) const { return (request_.flags() & flag) != 0; }
  // START and END always have one.
  TransactionId Id() const { return id_.value_or(CallId{}).id; }
  const Transaction& transaction() const {
    return *owner_.state_.transactions.Find(IdOf(branch_.transaction()));
  }

  XaCalls& owner_;
  const v1::XaRequest& request_;
  const std::optional<CallId> id_;
  const std::string name_ = NameOf(request_.xid());
  const std::string& by_;
  const Principal& key_;
  v1::XaResponse& response_;
  // A copy, which is changed and then saved.
  records::Branch branch_;
};

Refusal XaCalls::CallXa(const v1::XaRequest& request, Call& call) {
  v1::XaResponse& response = *call.reply.mutable_xa();
  if (const auto fault = FindFault(request)) {
    response.set_code(fault->first);
    response.set_detail(fault->second);
    return kAccepted;
  }
  if (request.verb() == v1::XaRequest::RECOVER) {
    Recover(state_.branches, response);
    return kAccepted;
  }
  const bool starts = request.verb() == v1::XaRequest::START;
  if (request.id().empty() && !starts && request.verb() != v1::XaRequest::END) {
    return OnBranch(*this, request, std::nullopt, call).Run();
  }
  CallId named;
  bool repeated = false;
  ESCROW_RETURN_IF_REFUSED(IdentifyCall(
      state_, request, absl::StrCat(request.verb(), " ", request.flags()), named, repeated));
  if (repeated) return kAccepted;
  if (starts) ESCROW_RETURN_IF_REFUSED(CheckNotFenced(state_, named.id.producer));
  return OnBranch(*this, request, named, call).Run();
}

Refusal XaCalls::WorkInBranch(v1::XaWorkRequest& request, Call& call) {
  ESCROW_RETURN_IF_REFUSED(ValidateOperations(request.messages(), request.receipts()));
  if (!IsValid(request.xid())) return Refuse(v1::Error::INVALID_ARGUMENT, "the Xid is not valid");
  call.reply.mutable_xa_work();
  CallId named;
  bool repeated = false;
  ESCROW_RETURN_IF_REFUSED(IdentifyCall(
      state_, request, absl::StrCat("work ", request.ByteSizeLong()), named, repeated));
  if (repeated) return kAccepted;
  ESCROW_RETURN_IF_REFUSED(CheckNotFenced(state_, named.id.producer));

  const std::string name = NameOf(request.xid());
  const records::Branch* branch = state_.branches.Find(name);
  if (branch == nullptr) return RefuseUnknownBranch(name);
  const TransactionId owner = IdOf(branch->transaction());
  if (branch->has_decision()) return RefuseDecided(owner, branch->decision());
  if (!IsAmong(branch->active(), named.id.producer)) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "branch ", name,
                  " is not active in this session; start, join or resume it first");
  }
  ESCROW_RETURN_IF_REFUSED(stager_.Append(
      {.id = owner,
       .messages = request.mutable_messages(),
       .receipts = &request.receipts(),
       .wait_ms =
           now_.MillisUntil(timers_.transactions.Of(*state_.transactions.Find(owner)).due)}));
  branch_outcomes_.NoteCall(named);
  return kAccepted;
}

}  // namespace escrow::core
