#include "broker/core/checking.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "broker/core/deciding.h"
#include "broker/core/timeouts.h"
#include "broker/core/validation.h"

namespace escrow::core {
namespace {

constexpr std::size_t kProbesPerRation = 4;
constexpr std::size_t kProbesEarnedPerDecision = 8;
constexpr std::size_t kMaxProbeRation = 1024;
constexpr Millis kLongestRationPeriod = std::chrono::seconds(15);

Millis IntervalAfter(std::uint32_t checks, const CheckPolicy& policy) {
  const std::uint32_t doublings = std::clamp(checks, 1U, 30U) - 1;
  return std::min(policy.interval * (std::int64_t{1} << doublings), policy.interval_max);
}

}  // namespace

void Checking::AddChecker(SessionId session, const v1::RegisterRequest& request) {
  if (request.max_checks_in_flight() == 0) return;
  Team& team = teams_[request.group()];
  team.group = request.group();
  team.members.insert(std::ranges::upper_bound(team.members, session), session);
  // A newcomer may know what the others did not.
  team.next_ration = context_.now.steady;
  const Millis timeout =
      request.check_timeout_ms() > 0 ? Millis(request.check_timeout_ms()) : Millis::max();
  checkers_[session] = {
      .team = &team, .capacity = request.max_checks_in_flight(), .timeout = timeout};
}

void Checking::OnSessionClosed(SessionId session) {
  const auto found = checkers_.find(session);
  if (found == checkers_.end()) return;
  const Checker& checker = found->second;
  while (!checker.questions.empty()) {
    EndUndecided(session, checker.questions.begin()->first, "disconnected before answering", true);
  }
  std::erase(checker.team->members, session);
  if (checker.team->members.empty()) teams_.erase(teams_.find(checker.team->group));
  checkers_.erase(found);
}

void Checking::Stop() {
  checkers_.clear();
  teams_.clear();
  timeouts_.clear();
}

std::size_t Checking::CountCheckers(const std::string& group) const {
  const auto team = teams_.find(group);
  return team == teams_.end() ? 0 : team->second.members.size();
}

Refusal Checking::Answer(const v1::AnswerRequest& request, Call& call) {
  TransactionId id;
  ESCROW_RETURN_IF_REFUSED(ParseId(request.id(), id));
  call.reply.mutable_answer();
  if (request.outcome() == v1::OUTCOME_UNSPECIFIED) {
    EndUndecided(call.session, id, CutText(request.detail(), limits::kRemark), false);
    return kAccepted;
  }
  ESCROW_RETURN_IF_REFUSED(ValidateOutcome(request.outcome()));
  const Session& session = context_.sessions.Get(call.session);
  const Transaction* transaction = context_.state.transactions.Find(id);
  const Producer* producer =
      session.producer ? context_.state.FindProducer(*session.producer) : nullptr;
  if (transaction && (producer == nullptr || producer->group != transaction->group->name)) {
    return Refuse(v1::Error::INVALID_ARGUMENT, "only a producer of group ",
                  transaction->group->name, " can answer for ", request.id(),
                  "; register in that group first");
  }
  v1::DecideResponse unused;
  return Settle(context_, id, {request.outcome(), v1::DECIDER_CHECK, session.name}, unused);
}

Refusal Checking::CheckNow(const v1::CheckNowRequest& request, Call& call) {
  TransactionId id;
  ESCROW_RETURN_IF_REFUSED(ParseIdForOperator(request.id(), id));

  const Transaction* transaction = context_.state.transactions.Find(id);
  if (transaction == nullptr) {
    const auto outcome = context_.history.FindOutcome(id);
    if (!outcome.ok()) return RefuseUnreadable(outcome.status());
    return *outcome ? RefuseDecided(id, DecisionOf(**outcome)) : RefuseUnknownTransaction(id);
  }
  ESCROW_RETURN_IF_REFUSED(CheckNotCoordinated(*transaction));
  if (transaction->open) {
    return Refuse(
        v1::Error::INCOMPLETE, "transaction ", request.id(),
        " is open, so there is nothing to ask; it is rolled back if its producer stays silent");
  }
  // A question in flight is replaced, though its answer is still taken if it decides.
  TakeQuestion(transaction->last_asked, id);
  records::Record record;
  context_.StartOp(record, id, request.operator_name()).mutable_check_requested();
  context_.Write(record);
  call.reply.mutable_check_now()->set_checkers(
      static_cast<std::uint32_t>(CountCheckers(transaction->group->name)));
  return kAccepted;
}

void Checking::OnUnreadable(SessionId session, TransactionId id, const absl::Status& cause) {
  const std::string detail = absl::CHexEscape(cause.message());
  const Transaction* transaction = context_.state.transactions.Find(id);
  if (!absl::IsDataLoss(cause) || transaction == nullptr || transaction->damaged) {
    EndUndecided(session, id, detail, false);
  } else if (TakeQuestion(session, id)) {
    records::Record record;
    context_.StartOp(record, id, "").mutable_parked()->set_damage(detail);
    context_.Write(record);
  }
}

void Checking::ForgetMootChecks() {
  for (const auto& [session, id] : context_.moot_checks) {
    if (!TakeQuestion(session, id)) continue;
    std::size_t& ration = checkers_.at(session).team->probe_ration;
    ration = std::min(ration + kProbesEarnedPerDecision, kMaxProbeRation);
  }
  context_.moot_checks.clear();
}

void Checking::Run() {
  const Deadline now = context_.now.steady;
  while (!timeouts_.empty() && std::get<Deadline>(*timeouts_.begin()) <= now) {
    const auto [timeout, session, id] = *timeouts_.begin();
    const Checker& checker = checkers_.at(session);
    const bool has_colleague = checker.team->members.size() > 1;
    EndUndecided(session, id, "no answer within " + FormatDuration(TimeoutOf(checker)),
                 has_colleague);
  }
  for (auto& [group, team] : teams_) {
    while (Transaction* due = NextToAsk(team, &ProducerGroup::checks)) Ask(team, *due);
    if (team.next_ration <= now) {
      team.probe_ration = std::max(team.probe_ration, kProbesPerRation);
      team.next_ration =
          now + std::min(context_.ChecksOf(group).interval_max, kLongestRationPeriod);
    }
    for (; team.probe_ration > 0; --team.probe_ration) {
      Transaction* parked = NextToAsk(team, &ProducerGroup::probes);
      if (parked == nullptr) break;
      Ask(team, *parked);
    }
  }
}

Deadline Checking::NextDue() {
  Deadline next = timeouts_.empty() ? kNever : std::get<Deadline>(*timeouts_.begin());
  for (const auto& [name, team] : teams_) {
    const ProducerGroup* group = context_.state.transactions.FindGroup(name);
    if (group == nullptr || !CanAskAnyone(team)) continue;
    const Deadline probe = team.probe_ration > 0
                               ? FirstDue(group->probes)
                               : std::max(FirstDue(group->probes), team.next_ration);
    next = std::min({next, FirstDue(group->checks), probe});
  }
  return next;
}

bool Checking::CanAsk(SessionId session) {
  const auto checker = checkers_.find(session);
  return checker != checkers_.end() &&
         checker->second.questions.size() < checker->second.capacity &&
         !context_.sessions.IsCongested(session);
}

bool Checking::CanAskAnyone(const Team& team) {
  return !context_.ChecksOf(team.group).paused && team.questions < limits::kChecksPerGroup &&
         std::ranges::any_of(team.members, [&](SessionId member) { return CanAsk(member); });
}

Transaction* Checking::NextToAsk(const Team& team, CheckQueue ProducerGroup::* queue) {
  const Transactions& transactions = context_.state.transactions;
  const ProducerGroup* group = transactions.FindGroup(team.group);
  if (group == nullptr || FirstDue(group->*queue) > context_.now.steady || !CanAskAnyone(team)) {
    return nullptr;
  }
  return transactions.by_serial().at((group->*queue).begin()->second).get();
}

SessionId Checking::Choose(Team& team, const Transaction& transaction) {
  const std::vector<SessionId>& members = team.members;
  const SessionId owner =
      context_.state.producers.at(transaction.id.producer).session.value_or(transaction.last_asked);
  if (transaction.checks == 0 && CanAsk(owner)) return owner;
  // Each transaction goes round the team by itself, so that it comes to every member.
  std::size_t turn =
      transaction.last_asked == SessionId{}
          ? team.next_turn++
          : std::ranges::upper_bound(members, transaction.last_asked) - members.begin();
  while (!CanAsk(members[turn % members.size()])) ++turn;
  return members[turn % members.size()];
}

void Checking::Ask(Team& team, Transaction& transaction) {
  const SessionId session = Choose(team, transaction);
  const Question question{.timeout = context_.now.steady + TimeoutOf(checkers_.at(session)),
                          .probe = transaction.parked || spare_the_disk_};
  if (!question.probe) {
    records::Record record;
    records::Op::Checked& checked =
        *context_.StartOp(record, transaction.id, context_.sessions.Get(session).name)
             .mutable_checked();
    checked.set_attempt(transaction.checks + 1);
    checked.set_retry_ms(ToMillis(context_.ChecksOf(team.group).interval));
    context_.Write(record);
  }
  context_.state.transactions.Schedule(transaction, kNever, transaction.parked);
  transaction.last_asked = session;
  checkers_.at(session).questions.emplace(transaction.id, question);
  timeouts_.emplace(question.timeout, session, transaction.id);
  ++team.questions;

  v1::Check check;
  check.set_id(transaction.id.ToString());
  check.set_attempt(transaction.checks + (question.probe ? 1 : 0));
  check.set_prepared_at_ms(transaction.prepared_at_ms);
  context_.Emit({session, std::move(check), ShownBodies(transaction.halves, &Half::body)});
}

std::optional<Checking::Question> Checking::TakeQuestion(SessionId session, TransactionId id) {
  const auto checker = checkers_.find(session);
  if (checker == checkers_.end()) return std::nullopt;
  const auto taken = checker->second.questions.extract(id);
  if (taken.empty()) return std::nullopt;
  timeouts_.erase({taken.mapped().timeout, session, id});
  --checker->second.team->questions;
  return taken.mapped();
}

void Checking::EndUndecided(SessionId session, TransactionId id, const std::string& detail,
                            bool ask_again_at_once) {
  const std::optional<Question> question = TakeQuestion(session, id);
  Transaction* transaction = context_.state.transactions.Find(id);
  if (!question || transaction == nullptr) return;
  const CheckPolicy policy = context_.ChecksOf(transaction->group->name);
  if (question->probe) {
    const Millis wait = transaction->parked ? policy.interval : policy.interval_max;
    context_.state.transactions.Schedule(*transaction, context_.now.steady + wait,
                                         transaction->parked);
    return;
  }
  records::Record record;
  records::Op::Unknown& unknown =
      *context_.StartOp(record, id, context_.sessions.Get(session).name).mutable_unknown();
  unknown.set_detail(detail);
  unknown.set_retry_ms(ask_again_at_once ? 0
                                         : ToMillis(IntervalAfter(transaction->checks, policy)));
  context_.Write(record);
  if (transaction->checks >= policy.max_checks) Exhaust(*transaction, policy);
}

void Checking::Exhaust(Transaction& transaction, const CheckPolicy& policy) {
  if (policy.roll_back_when_exhausted) {
    return Abort(context_, transaction.id,
                 absl::StrCat("still unknown after ", transaction.checks, " checks"));
  }
  records::Record record;
  context_.StartOp(record, transaction.id, "").mutable_parked();
  context_.Write(record);
  context_.state.transactions.Schedule(transaction, context_.now.steady + policy.interval, true);
}

Millis Checking::TimeoutOf(const Checker& checker) const {
  return std::min(checker.timeout, context_.ChecksOf(checker.team->group).timeout);
}

}  // namespace escrow::core
