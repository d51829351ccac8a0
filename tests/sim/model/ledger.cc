#include "tests/sim/model/ledger.h"

#include <algorithm>
#include <set>

namespace escrow::sim {
namespace {

// As the API documents it.
constexpr Millis kRetryKeyWindow = 10min;

// Follows the name of a transaction in that of its resend.
constexpr const char* kResent = " resent";

const std::string& NameOf(const v1::SendRequest& request) {
  return request.id().empty() ? request.retry_key() : request.id();
}

bool IsUnawareDrain(const World& world, const v1::PrepareRequest& request) {
  const auto heard = world.rollbacks_heard.find(request.id());
  return request.has_from_outbox() && (heard == world.rollbacks_heard.end() ||
                                       request.from_outbox().op_offset() <= heard->second);
}

}  // namespace

Work& Ledger::Named(const std::string& name) {
  Work& work = works_[name];
  if (work.name.empty()) work.name = name;
  return work;
}

bool Ledger::OnSend(const v1::SendRequest& request) {
  Work& work = Named(NameOf(request));
  work.unrefused = work.unrefused.value_or(0) + 1;
  if (request.id().empty()) ++work.unanswered;
  if (!work.messages.empty()) {
    NoteWhetherItMayRepeat(work);
    return false;
  }
  work.messages.assign(request.messages().begin(), request.messages().end());
  work.first_executed = now_;
  releases_.OnArrived(work);
  AllowDecision(work, v1::OUTCOME_COMMIT);
  return true;
}

v1::SendRequest Ledger::ResendOf(const std::string& id) {
  v1::SendRequest send;
  send.set_id(id + kResent);
  for (const v1::Message& message : Named(id).messages) {
    if (!message.on_rollback()) (*send.add_messages() = message).set_keys(0, send.id());
  }
  return send;
}

void Ledger::NoteWhetherItMayRepeat(Work& work) {
  work.may_repeat |= work.unanswered > 0 && work.unrefused > 1 &&
                     (work.MayBeForgotten(world_) ||
                      world_.clock_travel() - *work.decidable_since >= kRetryKeyWindow);
}

// For a reply that contradicts what is known.
void Ledger::ExcuseIfBegunAnew(Work& work) {
  if (!work.MayHaveBegunAnew(world_)) return;
  world_.Count("rollback that no drainer heard of in time");
  --work.drains;
  work.outcome = v1::OUTCOME_UNSPECIFIED;
  work.decision.reset();
  work.had_first_decision = false;
  work.decided = work.conflicted = work.overtaken = work.dismissed = kNotYet;
}

bool Ledger::OnPrepare(const v1::PrepareRequest& request) {
  Work& work = Named(request.id());
  work.unrefused = work.unrefused.value_or(0) + 1;
  if (request.has_from_outbox()) ++work.drains;
  if (IsUnawareDrain(world_, request)) ++work.unaware_drains;
  if (!work.messages.empty()) return false;
  work.messages.assign(request.messages().begin(), request.messages().end());
  work.first_executed = now_;
  releases_.OnArrived(work);
  work.transactional = true;
  work.guard = request.guard();
  work.sender = request.client();
  if (world_.scenario.broker.core.roll_back_when_exhausted) {
    work.may_be_overruled = true;
    AllowDecision(work, v1::OUTCOME_ROLLBACK);
  }
  return true;
}

void Ledger::OnDrainAnswered(const v1::PrepareRequest& request, bool is_refused) {
  if (!IsUnawareDrain(world_, request)) return;
  Work& work = Named(request.id());
  if (is_refused || work.outcome != v1::OUTCOME_ROLLBACK) --work.unaware_drains;
}

const Work* Ledger::OnStage(const v1::StageRequest& request) {
  Work& work = Named(request.id());
  work.transactional = true;
  work.may_be_overruled = true;
  work.first_executed = std::min(work.first_executed, now_);
  AllowDecision(work, v1::OUTCOME_ROLLBACK);
  if (request.then() == v1::StageRequest::PREPARE) {
    work.prepare_asked = std::min(work.prepare_asked, now_);
  }
  if (request.staged_before() != work.operations.value_or(0)) return nullptr;
  work.operations = request.staged_before() + request.messages_size() + request.receipts_size();
  work.messages.insert(work.messages.end(), request.messages().begin(), request.messages().end());
  return &work;
}

void Ledger::OnDecisionAsked(const std::string& id, v1::Outcome outcome, bool by_operator) {
  if (outcome == v1::OUTCOME_UNSPECIFIED) return;
  Work& work = Named(id);
  work.may_be_overruled |= by_operator;
  AllowDecision(work, outcome);
}

void Ledger::OnKeylessRollback(const std::string& id, std::uint64_t client) {
  Work& work = Named(id);
  // Only the sender knows the id before the broker does.
  if (work.messages.empty() || client == work.sender) {
    return AllowDecision(work, v1::OUTCOME_ROLLBACK);
  }
  if (!work.grace_since) work.grace_since = world_.clock_travel();
  if (!work.decidable_since) work.decidable_since = world_.clock_travel();
}

// By the fastest clock that a leader may have.
bool Ledger::HasHadItsGrace(const Work& work) const {
  const Scenario& scenario = world_.scenario;
  return work.grace_since && (world_.clock_travel() - *work.grace_since) * scenario.fastest_clock >=
                                 scenario.broker.core.rollback_grace * 100;
}

void Ledger::OnUnconfirmed(const v1::DecideRequest& request, Stamp asked) {
  world_.Count("unconfirmed rollback");
  world_.Require(request.outcome() == v1::OUTCOME_ROLLBACK && request.client() != 0 &&
                     request.client() != Named(request.id()).sender,
                 "promise 3: a decision of ", request.id(), " was not taken as final");
  OnState(request.id(), v1::TRANSACTION_STATE_PENDING, asked);
}

void Ledger::OnVoteAsked(const std::string& id) {
  Work& work = Named(id);
  work.prepare_asked = std::min(work.prepare_asked, now_);
  // A read-only branch ends there, with either outcome.
  if (work.operations == 0) AllowDecision(work, v1::OUTCOME_COMMIT);
}

void Ledger::OnPromised(const std::string& id) {
  Work& work = Named(id);
  world_.Require(work.outcome != v1::OUTCOME_ROLLBACK, "XA: ", id, " was prepared, and given up");
  work.may_roll_back = false;
  if (work.commit_asked == kNotYet) work.decidable_since.reset();
}

void Ledger::AllowDecision(Work& work, v1::Outcome outcome) {
  if (outcome == v1::OUTCOME_COMMIT) {
    work.commit_asked = std::min(work.commit_asked, now_);
  } else {
    work.may_roll_back = true;
  }
  if (!work.decidable_since) work.decidable_since = world_.clock_travel();
}

void Ledger::OnSent(const v1::SendRequest& request, const v1::SendResponse& response) {
  OnOutcome(NameOf(request), v1::OUTCOME_COMMIT);
  Work& work = Named(NameOf(request));
  Place(work, response.placements());
  if (request.id().empty()) --work.unanswered;
}

void Ledger::OnRefused(const std::string& name, const v1::Error& error) {
  Work& work = Named(name);
  if (work.unanswered > 0) --work.unanswered;
  if (--*work.unrefused == 0 && error.code() == v1::Error::RETRY_LATER)
    world_.Count("work that was only refused");
  RequireUnrefused(work);
}

void Ledger::RequireUnrefused(const Work& work) {
  world_.Require(work.unrefused != 0 || (!work.was_pending && work.outcome != v1::OUTCOME_COMMIT),
                 work.name, " was refused, and has taken effect");
}

void Ledger::OnState(const std::string& id, v1::TransactionState state, Stamp asked) {
  if (state == v1::TRANSACTION_STATE_COMMITTED) return OnOutcome(id, v1::OUTCOME_COMMIT);
  if (state == v1::TRANSACTION_STATE_ROLLED_BACK) return OnOutcome(id, v1::OUTCOME_ROLLBACK);
  if (state == v1::TRANSACTION_STATE_PARKED) world_.Count("parked");
  Work& work = Named(id);
  world_.Require(work.transactional, "promise 5: ", id, " is pending, and was never prepared");
  if (work.decided <= asked) ExcuseIfBegunAnew(work);
  world_.Require(work.decided > asked, "promises 1 and 3: ", id, " was decided, and is open again");
  work.was_pending = true;
  RequireUnrefused(work);
  work.arrived = std::min(work.arrived, now_);
}

void Ledger::OnOutcome(const std::string& id, v1::Outcome outcome) {
  Work& work = Named(id);
  if (work.outcome != outcome) ExcuseIfBegunAnew(work);
  // A repeat may have waited at a node while the clock jumped.
  if (world_.scenario.is_cluster()) NoteWhetherItMayRepeat(work);
  world_.Require(outcome == v1::OUTCOME_COMMIT ? work.commit_asked != kNotYet
                                               : work.may_roll_back || HasHadItsGrace(work),
                 "promises 2 and 5: ", id, " has an outcome that nobody asked for");
  world_.Require(work.decided == kNotYet || work.outcome == outcome, "promise 3: ", id,
                 " was both committed and rolled back");
  if (work.decided == kNotYet && work.grace_since && !work.may_roll_back) {
    world_.Count(outcome == v1::OUTCOME_COMMIT ? "commit within a grace" : "grace that ran out");
  }
  work.outcome = outcome;
  RequireUnrefused(work);
  work.arrived = std::min(work.arrived, now_);
  work.decided = std::min(work.decided, now_);
}

void Ledger::OnDecided(const std::string& id, v1::Outcome outcome,
                       const v1::DecideResponse& response, Stamp asked) {
  Work& work = Named(id);
  if (response.repeated()) {
    world_.Count("repeated decision");
  } else {
    if (work.had_first_decision || work.decided <= asked) ExcuseIfBegunAnew(work);
    world_.Require(!std::exchange(work.had_first_decision, true) && work.decided > asked,
                   "promises 1 and 3: ", id, " was decided for the first time twice");
    if (work.messages.empty()) world_.Count("rollback ahead of its prepare");
  }
  OnOutcome(id, outcome);
  if (outcome == v1::OUTCOME_COMMIT) Place(work, response.placements());
}

void Ledger::OnDecision(const std::string& id, const v1::Decision& decision) {
  Work& work = Named(id);
  if (work.decision && work.decision->decided_at_ms() != decision.decided_at_ms())
    ExcuseIfBegunAnew(work);
  OnOutcome(id, decision.outcome());
  world_.Require(decision.decided_at_ms() > 0 && !decision.by().empty(), "promise 3: ", id,
                 " does not say who decided it and when");
  if (!work.decision) work.decision = decision;
  world_.Require(work.decision->SerializeAsString() == decision.SerializeAsString(),
                 "promise 3: who decided ", id, ", or when, has changed");
}

void Ledger::OnConflict(const std::string& id, v1::Outcome refused, const v1::Decision& decision,
                        bool by_operator) {
  world_.Require(refused != decision.outcome(), "promise 3: repeating the decision of ", id,
                 " was refused");
  Work& work = Named(id);
  Stamp& noted = by_operator ? work.overtaken : work.conflicted;
  noted = std::min(noted, now_);
}

void Ledger::OnDismissed(const std::string& id) {
  world_.Count("dismissed conflict");
  Work& work = Named(id);
  work.dismissed = std::min(work.dismissed, now_);
}

void Ledger::OnNothingToDismiss(const std::string& id, Stamp asked) {
  const Work& work = Named(id);
  world_.Require(work.conflicted > asked || work.MayBeForgotten(world_),
                 "promise 3: the conflict of ", id, " cannot be dismissed");
}

void Ledger::OnUnknown(const std::string& id, Stamp asked) {
  const Work& work = Named(id);
  if (work.arrived > asked) return;
  world_.Count("outcome given up by retention");
  world_.Require(work.MayBeForgotten(world_), "promises 1 and 6: ", id, " is lost");
}

void Ledger::OnInfo(const v1::TransactionInfo& info, Stamp asked) {
  OnState(info.id(), info.state(), asked);
  if (!info.has_decision()) {
    world_.Require(!info.held().empty() ||
                       (info.wait_reason() != v1::WAIT_REASON_UNSPECIFIED && !info.why().empty()),
                   "promise 6: ", info.id(), " does not say why it waits");
    return;
  }
  OnDecision(info.id(), info.decision());
  if (info.decision().outcome() == v1::OUTCOME_COMMIT) Place(Named(info.id()), info.placements());
}

void Ledger::OnShown(const v1::GetTransactionResponse& response, Stamp asked) {
  OnInfo(response.transaction(), asked);
  const Work& work = Named(response.transaction().id());
  for (const v1::StoredMessage& stored : response.messages()) RequireIntact(work, stored);
  if (!response.transaction().has_decision() && !response.transaction().held().empty()) {
    return world_.Count("held message that outlived its commit");
  }
  world_.Require(response.damaged().empty() &&
                     (response.transaction().has_decision() || work.operations ||
                      std::cmp_equal(response.messages_size(), work.messages.size())),
                 "promise 6: ", work.name, " has lost messages");
  using Event = v1::TransactionEvent;
  for (const auto& [kind, since] :
       {std::pair(Event::CONFLICT, work.conflicted), std::pair(Event::REFUSED, work.overtaken),
        std::pair(Event::DISMISSED, work.dismissed)}) {
    world_.Require(since > asked || std::ranges::count(response.history(), kind, &Event::kind) > 0,
                   "promise 3: the history of ", work.name, " lacks ", Event::Kind_Name(kind));
  }
}

void Ledger::OnListed(const v1::ListTransactionsResponse& response, Stamp asked) {
  std::set<std::string> listed;
  for (const v1::TransactionInfo& info : response.transactions()) {
    OnInfo(info, asked);
    listed.insert(info.id());
  }
  if (!response.next_page_token().empty()) return;
  for (const auto& [name, work] : works_) {
    world_.Require(work.arrived > asked || work.decidable_since || listed.contains(name),
                   "promises 1 and 6: the undecided ", name, " is not listed");
  }
}

// A check that was on its way may follow the decision, but not into the next process.
void Ledger::OnChecked(const v1::Check& check, Stamp broker_started) {
  OnState(check.id(), v1::TRANSACTION_STATE_PENDING, broker_started);
  world_.Require(check.messages().empty() == Named(check.id()).messages.empty(), "the check of ",
                 check.id(), " has no message");
  for (const v1::StoredMessage& stored : check.messages()) RequireIntact(Named(check.id()), stored);
}

const Work& Ledger::OnVisible(const std::string& topic, const v1::Delivery& delivery) {
  v1::StoredMessage stored = delivery.stored();
  if (stored.message().keys().empty()) stored.mutable_message()->add_keys("?");
  std::string& name = *stored.mutable_message()->mutable_keys(0);
  if (Named(name).transactional && stored.transaction_id() != name) name += kResent;
  Work& work = Named(name);
  RequireIntact(work, stored);
  if (stored.message().on_rollback()) world_.Count("release by a rollback");
  OnOutcome(work.name, stored.message().on_rollback() ? v1::OUTCOME_ROLLBACK : v1::OUTCOME_COMMIT);
  if (delivery.has_dead_letter_of()) {
    world_.Count("dead letter");
    Place(work, stored.part(), delivery.dead_letter_of().topic(),
          delivery.dead_letter_of().offset());
    return work;
  }
  Place(work, stored.part(), topic, delivery.offset());
  // A message that was due stays so, though the clock is set back.
  // One that expires first is released then, for its groups to count.
  const v1::Message& message = stored.message();
  const std::int64_t due_ms = message.expires_at_ms() == 0
                                  ? message.deliver_at_ms()
                                  : std::min(message.deliver_at_ms(), message.expires_at_ms());
  world_.Require(delivery.released_at_ms() >= due_ms || world_.clock_travel() > world_.now(),
                 work.name, " was released before its time");
  return work;
}

void Ledger::RequireIntact(const Work& work, const v1::StoredMessage& stored) {
  world_.Require(
      stored.part() < work.messages.size() && stored.transactional() == work.transactional &&
          stored.message().SerializeAsString() == work.messages[stored.part()].SerializeAsString(),
      "part ", stored.part(), " of ", work.name, " is not what was sent");
}

void Ledger::Place(Work& work, const Placements& placements) {
  world_.Require(std::cmp_equal(placements.size(), work.messages.size()), "promise 4: ", work.name,
                 " was released in part");
  for (int part = 0; part < placements.size(); ++part) {
    const v1::Placement& placement = placements[part];
    if (world_.has_failed()) return;
    world_.Require(placement.dropped() == work.messages[part].on_rollback(), work.name,
                   " dropped the wrong message");
    if (placement.dropped()) continue;
    releases_.OnPlaced({&work, part}, placement);
    if (!placement.held() && !placement.duplicate())
      Place(work, part, placement.topic(), placement.offset());
  }
}

void Ledger::Place(Work& work, std::uint32_t part, const std::string& topic, std::uint64_t offset) {
  world_.Require(part < work.messages.size() && work.messages[part].topic() == topic, work.name,
                 " went to the wrong topic");
  const auto [known, is_new] = work.offsets.try_emplace(part, offset);
  const std::uint64_t first_offset = known->second;
  if (is_new && !world_.has_failed()) releases_.OnReleased({&work, part});
  world_.Require(first_offset == offset || work.may_repeat, "promises 1 and 5: ", work.name,
                 " is on ", topic, " at both ", first_offset, " and ", offset);
  NoteEnd(topic, offset + 1);
  const std::pair<const Work*, std::uint32_t> message(&work, part);
  const auto& occupant = placed_.try_emplace({topic, offset}, message).first->second;
  world_.Require(occupant == message, "promise 1: offset ", offset, " of ", topic,
                 " was given to both ", occupant.first->name, " and ", work.name);
}

void Ledger::NoteEnd(const std::string& topic, std::uint64_t end) {
  std::map<Stamp, std::uint64_t>& ends = ends_[topic];
  if (ends.empty() || ends.rbegin()->second < end) ends[now_] = end;
}

void Ledger::OnTopicEnd(const std::string& topic, std::uint64_t end, Stamp asked) {
  // The others may be deleted.
  if (std::ranges::count(kTopics, topic) == 0) return;
  const std::map<Stamp, std::uint64_t>& ends = ends_[topic];
  if (const auto later = ends.lower_bound(asked); later != ends.begin()) {
    const std::uint64_t known = std::prev(later)->second;
    world_.Require(end >= known, "promise 1: a read shows ", topic, " ending at ", end,
                   ", after it was seen to reach ", known);
  }
  NoteEnd(topic, end);
}

void Ledger::CloseAgainst(const Databases& databases) {
  for (const auto& [id, truth] : databases.rows) {
    const Work& work = Named(id);
    // No service is away for a whole grace, unless the clocks jump.
    const bool may_have_come_too_late =
        truth == v1::OUTCOME_COMMIT && HasHadItsGrace(work) && world_.clock_travel() > world_.now();
    if (!work.may_be_overruled && !may_have_come_too_late && work.arrived != kNotYet)
      OnOutcome(id, truth);
  }
}

}  // namespace escrow::sim
