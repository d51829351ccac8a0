#include "broker/core/transactions/check_scheduler.h"

#include <algorithm>
#include <vector>

#include "absl/strings/escaping.h"
#include "broker/core/base/validation.h"
#include "broker/core/delivery/read.h"

namespace escrow::core {
namespace {

constexpr std::size_t kProbesPerRation = 4;
constexpr std::size_t kProbesEarnedPerDecision = 8;
constexpr std::size_t kMaxProbeRation = 1024;
// After a restart, a million may be due at once, and wait for their sender.
constexpr int kServedPerGroupAndRun = 4096;
constexpr Millis kLongestRationPeriod = std::chrono::seconds(15);
// The SDKs dial at least every 640 ms.
constexpr Millis kWaitForSender = std::chrono::seconds(2);

// The wait after the check that is under way.
Millis BackOffOf(const Transaction& transaction, const CheckProgress& progress,
                 const CheckPolicy& policy) {
  const std::uint32_t checks = progress.counted ? transaction.checks : progress.checks_ended + 1;
  const std::uint32_t doublings = std::clamp(checks, 1U, 30U) - 1;
  return std::min(policy.interval * (std::int64_t{1} << doublings), policy.interval_max);
}

// Any number of producers may connect during a grace, so their first check is free.
bool Counts(const Checker& checker, const Transaction& transaction, const CheckProgress& progress) {
  return HasCallback(checker, transaction) && (!transaction.rollback || progress.takes_turns);
}

}  // namespace

void CheckScheduler::OnRegistered(SessionId session, const v1::RegisterRequest& request) {
  if (request.max_checks_in_flight() == 0) return OnSessionClosed(session);
  const Checker& newcomer = checkers_.Add(session, request);
  const ProducerGroup* group = state_.transactions.FindGroup(request.group());
  if (group == nullptr) return;
  // It may know what the others did not.
  for (const auto& [guard, scope] : group->by_guard) {
    if (!newcomer.Covers(guard)) continue;
    timers_.transactions.QueuesOf(scope).next_ration = now_.steady;
    timers_.transactions.WakeUnattended(scope, now_.steady);
  }
}

void CheckScheduler::OnSessionClosed(SessionId session) {
  const Checker* checker = checkers_.Find(session);
  if (checker == nullptr) return;
  std::vector<const Transaction*> unanswered;
  while (!checker->in_flight.empty()) {
    const TransactionId id = checker->in_flight.begin()->first;
    const bool recorded = checker->in_flight.begin()->second.recorded;
    TakeInFlight(session, id);
    const Transaction* transaction = state_.transactions.Find(id);
    if (transaction == nullptr) continue;
    if (recorded) RecordUnknown(*transaction, session, "disconnected before answering");
    unanswered.push_back(transaction);
  }
  checkers_.Remove(*checker);
  for (const Transaction* transaction : unanswered) PassOnOrEnd(*transaction, /*pass_on=*/true);
}

void CheckScheduler::Stop() {
  checkers_.Clear();
  timeouts_.clear();
}

void CheckScheduler::TakeUnconfirmedRollback(const Transaction& transaction, ClientId client,
                                             SessionId session) {
  const Checker* asked = checkers_.Find(TimerOf(transaction).last_asked);
  const std::optional<InFlightCheck> sent = asked != nullptr && asked->client == client
                                                ? TakeInFlight(asked->session, transaction.id)
                                                : std::nullopt;
  grace_.NoteUnconfirmedRollback(transaction, client, sessions_.Get(session).name,
                                 sent && sent->recorded);
  if (!sent) return;
  EarnProbes(transaction.group->name, sent->guard);
  PassOnOrEnd(transaction, /*pass_on=*/true);
}

Refusal CheckScheduler::CheckNow(const v1::CheckNowRequest& request, Call& call) {
  TransactionId id;
  ESCROW_RETURN_IF_REFUSED(ParseIdForOperator(request.id(), id));

  const Transaction* transaction = state_.transactions.Find(id);
  if (transaction == nullptr) {
    const auto outcome = history_.FindOutcome(id);
    if (!outcome.ok()) return RefuseUnreadable(outcome.status());
    return *outcome ? RefuseDecided(id, DecisionOf(**outcome)) : RefuseUnknownTransaction(id);
  }
  ESCROW_RETURN_IF_REFUSED(CheckNotCoordinated(*transaction));
  if (transaction->open) {
    return Refuse(
        v1::Error::INCOMPLETE, "transaction ", request.id(),
        " is open, so there is nothing to ask; it is rolled back if its producer stays silent");
  }
  if (CheckProgress* progress = TimerOf(*transaction).progress.get()) {
    // A check in flight is replaced, though its answer is still taken if it decides.
    if (TakeInFlight(TimerOf(*transaction).last_asked, id)) progress->sender_cannot_tell = true;
    progress->asked.clear();
    progress->counted = false;
    progress->takes_turns = true;
  }
  timers_.transactions.said_roll_back.erase(transaction->serial);
  records::Record record;
  writer_.StartOp(record, id, request.operator_name()).mutable_check_requested();
  writer_.Write(record);
  call.reply.mutable_check_now()->set_checkers(
      static_cast<std::uint32_t>(checkers_.CountFor(*transaction)));
  call.reply.mutable_check_now()->set_paused(
      CheckPolicyOf(state_, config_, transaction->group->name).paused);
  return kAccepted;
}

void CheckScheduler::OnUnreadable(SessionId session, TransactionId id, const absl::Status& cause) {
  const std::string detail = absl::CHexEscape(cause.message());
  const Transaction* transaction = state_.transactions.Find(id);
  if (!absl::IsDataLoss(cause) || transaction == nullptr || transaction->damaged) {
    EndUndecided(session, id, detail, /*pass_on=*/false);
  } else if (TakeInFlight(session, id)) {
    TimerOf(*transaction).progress.reset();
    records::Record record;
    writer_.StartOp(record, id, "").mutable_parked()->set_damage(detail);
    writer_.Write(record);
  }
}

void CheckScheduler::ForgetMootChecks() {
  for (const auto& [session, id] : timers_.transactions.moot_checks) {
    if (const std::optional<InFlightCheck> sent = TakeInFlight(session, id)) {
      EarnProbes(checkers_.Find(session)->checker_group->group, sent->guard);
    }
  }
  timers_.transactions.moot_checks.clear();
}

void CheckScheduler::EarnProbes(const std::string& group, const GuardId& guard) {
  const ProducerGroup* waiting = state_.transactions.FindGroup(group);
  if (waiting == nullptr || !waiting->by_guard.contains(guard)) return;
  std::size_t& ration = timers_.transactions.QueuesOf(waiting->by_guard.at(guard)).probe_ration;
  ration = std::min(ration + kProbesEarnedPerDecision, kMaxProbeRation);
}

void CheckScheduler::Run() {
  const Deadline now = now_.steady;
  while (!timeouts_.empty() && std::get<Deadline>(*timeouts_.begin()) <= now) {
    const auto [timeout, session, id] = *timeouts_.begin();
    Checker& checker = *checkers_.Find(session);
    checker.silent = true;
    const Transaction* transaction = state_.transactions.Find(id);
    if (transaction != nullptr && IsSender(checker, *transaction)) {
      TimerOf(*transaction).progress->sender_cannot_tell = true;
    }
    EndUndecided(session, id, "no answer within " + FormatDuration(TimeoutOf(checker)),
                 /*pass_on=*/true);
  }
  grace_.EndGraces(started_);
  ForgetMootChecks();
  for (const auto& [group, checker_group] : checkers_.groups()) {
    RenewRations(checker_group);
    for (int left = kServedPerGroupAndRun; left > 0; --left) {
      const Due due = NextOf(checker_group);
      if (due.at > now) break;
      Serve(due);
    }
  }
}

Deadline CheckScheduler::NextDue() {
  Deadline next = timeouts_.empty() ? kNever : std::get<Deadline>(*timeouts_.begin());
  for (const auto& [group, checker_group] : checkers_.groups())
    next = std::min(next, NextOf(checker_group).at);
  return std::min(next, grace_.NextGraceEnd());
}

CheckScheduler::Due CheckScheduler::FirstOf(const CheckerGroup& checker_group,
                                            const CheckQueue& queue) const {
  const Deadline due = FirstDue(queue);
  if (due > now_.steady) return {due};
  const Transaction& first = *state_.transactions.by_serial().at(queue.begin()->second);
  const Checkers::Choice choice = checkers_.Choose(checker_group, first);
  return choice.must_wait ? Due{} : Due{due, &first, choice.checker};
}

CheckScheduler::Due CheckScheduler::NextOf(const CheckerGroup& checker_group) const {
  const ProducerGroup* group = state_.transactions.FindGroup(checker_group.group);
  if (group == nullptr || checker_group.in_flight >= limits::kChecksPerGroup ||
      CheckPolicyOf(state_, config_, checker_group.group).paused) {
    return {};
  }
  const auto earlier = [](const Due& a, const Due& b) { return b.at < a.at ? b : a; };
  Due check;
  Due probe;
  for (const auto& [guard, scope] : group->by_guard) {
    const CheckQueues& queues = timers_.transactions.QueuesOf(scope);
    check = earlier(check, earlier(FirstOf(checker_group, queues.checks),
                                   FirstOf(checker_group, queues.unattended)));
    Due first = FirstOf(checker_group, queues.probes);
    if (queues.probe_ration == 0) first.at = std::max(first.at, queues.next_ration);
    probe = earlier(probe, first);
  }
  return check.at <= now_.steady ? check : earlier(check, probe);
}

void CheckScheduler::RenewRations(const CheckerGroup& checker_group) {
  const ProducerGroup* group = state_.transactions.FindGroup(checker_group.group);
  if (group == nullptr) return;
  for (const auto& [guard, scope] : group->by_guard) {
    CheckQueues& queues = timers_.transactions.QueuesOf(scope);
    if (queues.next_ration > now_.steady) continue;
    queues.probe_ration = std::max(queues.probe_ration, kProbesPerRation);
    queues.next_ration =
        now_.steady + std::min(CheckPolicyOf(state_, config_, checker_group.group).interval_max,
                               kLongestRationPeriod);
  }
}

void CheckScheduler::Serve(const Due& due) {
  const Transaction& transaction = *due.transaction;
  const Deadline now = now_.steady;
  if (const Deadline end = EndOfWaitForSender(transaction); end > now) {
    // The next check begins anew, so that it goes to the sender.
    if (TimerOf(transaction).progress) TimerOf(transaction).progress->asked.clear();
    return timers_.transactions.Schedule(transaction, end);
  }
  if (transaction.parked) --timers_.transactions.QueuesOf(*transaction.scope).probe_ration;
  if (due.checker != nullptr) return Ask(*due.checker, transaction);
  if (TimerOf(transaction).progress && !TimerOf(transaction).progress->asked.empty())
    return EndCheck(transaction);
  if (!transaction.parked && !checkers_.HasAnyToAsk(transaction)) {
    return timers_.transactions.ScheduleUnattended(transaction, now + limits::kCheckWait);
  }
  timers_.transactions.Schedule(
      transaction, now + CheckPolicyOf(state_, config_, transaction.group->name).interval);
}

Deadline CheckScheduler::EndOfWaitForSender(const Transaction& transaction) const {
  const Producer& sender = state_.producers.at(transaction.id.producer);
  if (!OnlySenderKnowsIfRunning(transaction) || sender.group.empty() ||
      sessions_.StreamOf(transaction.id.producer))
    return {};
  return std::max(timers_.producers.at(transaction.id.producer).disconnected_at, started_) +
         std::min(kWaitForSender, CheckPolicyOf(state_, config_, sender.group).after);
}

void CheckScheduler::Ask(Checker& checker, const Transaction& transaction) {
  if (!TimerOf(transaction).progress)
    TimerOf(transaction).progress = std::make_unique<CheckProgress>();
  CheckProgress& progress = *TimerOf(transaction).progress;
  if (progress.asked.empty()) progress.turn = checker.session;
  progress.asked.push_back(checker.session);
  const std::uint32_t attempt = transaction.checks + (progress.counted ? 0 : 1);
  const InFlightCheck sent{
      .timeout = now_.steady + TimeoutOf(checker),
      .recorded = !transaction.parked && !spare_the_disk_ && Counts(checker, transaction, progress),
      .guard = transaction.scope->guard};
  if (sent.recorded) {
    progress.counted = true;
    records::Record record;
    records::Op::Checked& checked =
        *writer_.StartOp(record, transaction.id, sessions_.Get(checker.session).name)
             .mutable_checked();
    checked.set_attempt(attempt);
    checked.set_retry_ms(
        ToMillis(CheckPolicyOf(state_, config_, checker.checker_group->group).interval));
    writer_.Write(record);
  }
  timers_.transactions.Schedule(transaction, kNever);
  TimerOf(transaction).last_asked = checker.session;
  checker.in_flight.emplace(transaction.id, sent);
  timeouts_.emplace(sent.timeout, checker.session, transaction.id);
  ++checker.checker_group->in_flight;
  ++checker.checker_group->next_turn;

  v1::Check check;
  check.set_id(transaction.id.ToString());
  check.set_attempt(attempt);
  check.set_prepared_at_ms(transaction.prepared_at_ms);
  sessions_.Emit({checker.session, std::move(check), ShownBodies(transaction.halves, &Half::body)});
}

std::optional<InFlightCheck> CheckScheduler::TakeInFlight(SessionId session, TransactionId id) {
  Checker* checker = checkers_.Find(session);
  if (checker == nullptr) return std::nullopt;
  const auto taken = checker->in_flight.extract(id);
  if (taken.empty()) return std::nullopt;
  timeouts_.erase({taken.mapped().timeout, session, id});
  --checker->checker_group->in_flight;
  return std::move(taken.mapped());
}

void CheckScheduler::EndUndecided(SessionId session, TransactionId id, const std::string& detail,
                                  bool pass_on) {
  const std::optional<InFlightCheck> sent = TakeInFlight(session, id);
  const Transaction* transaction = state_.transactions.Find(id);
  if (!sent || transaction == nullptr) return;
  if (sent->recorded) RecordUnknown(*transaction, session, detail);
  PassOnOrEnd(*transaction, pass_on);
}

void CheckScheduler::RecordUnknown(const Transaction& transaction, SessionId session,
                                   const std::string& detail) {
  records::Record record;
  records::Op::Unknown& unknown =
      *writer_.StartOp(record, transaction.id, sessions_.Get(session).name).mutable_unknown();
  unknown.set_detail(detail);
  unknown.set_retry_ms(
      ToMillis(BackOffOf(transaction, *TimerOf(transaction).progress,
                         CheckPolicyOf(state_, config_, transaction.group->name))));
  writer_.Write(record);
}

void CheckScheduler::PassOnOrEnd(const Transaction& transaction, bool pass_on) {
  if (pass_on && !transaction.parked && checkers_.CanPassOn(transaction)) {
    return timers_.transactions.Schedule(transaction, now_.steady);
  }
  EndCheck(transaction);
}

void CheckScheduler::EndCheck(const Transaction& transaction) {
  const CheckPolicy policy = CheckPolicyOf(state_, config_, transaction.group->name);
  const Deadline now = now_.steady;
  const Millis wait = spare_the_disk_
                          ? policy.interval_max
                          : BackOffOf(transaction, *TimerOf(transaction).progress, policy);
  const bool is_attended = checkers_.HasKnownToAsk(transaction);
  CheckProgress& progress = *TimerOf(transaction).progress;
  const bool counted = std::exchange(progress.counted, false);
  progress.asked = {};
  progress.takes_turns = is_attended || transaction.parked;
  ++progress.checks_ended;

  if (transaction.parked) return timers_.transactions.Schedule(transaction, now + policy.interval);
  // If all who can answer have said "roll back", there is nothing for an operator to mend.
  if (counted && transaction.checks >= policy.max_checks &&
      (is_attended || !transaction.rollback)) {
    return Exhaust(transaction, policy);
  }
  is_attended ? timers_.transactions.Schedule(transaction, now + wait)
              : timers_.transactions.ScheduleUnattended(transaction, now + wait);
}

void CheckScheduler::Exhaust(const Transaction& transaction, const CheckPolicy& policy) {
  if (policy.roll_back_when_exhausted) {
    return decider_.Abort(transaction.id,
                          absl::StrCat("still unknown after ", transaction.checks, " checks"));
  }
  records::Record record;
  writer_.StartOp(record, transaction.id, "").mutable_parked();
  writer_.Write(record);
  timers_.transactions.Schedule(transaction, now_.steady + policy.interval);
}

Millis CheckScheduler::TimeoutOf(const Checker& checker) const {
  return std::min(checker.timeout,
                  CheckPolicyOf(state_, config_, checker.checker_group->group).timeout);
}

}  // namespace escrow::core
