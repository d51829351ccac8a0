#include "broker/core/transactions/checkers.h"

#include <algorithm>

namespace escrow::core {
namespace {

// So that producers which keep reconnecting cannot make one check last for ever.
constexpr std::size_t kMostAskedPerCheck = 64;

enum class Responsiveness : std::uint8_t { kNone, kSilent, kUntried, kAnswering };

ClientId SenderOf(const Transaction& transaction) {
  return transaction.sender != ClientId::kNone ? transaction.sender
                                               : ClientId{Raw(transaction.id.producer)};
}

bool MayBeAsked(const Timers& timers, const Checker& checker, const Transaction& transaction) {
  if (!checker.Covers(transaction.scope->guard)) return false;
  const auto said = timers.transactions.said_roll_back.find(transaction.serial);
  return said == timers.transactions.said_roll_back.end() ||
         !std::ranges::binary_search(said->second, checker.client);
}

bool IsUnderWay(const CheckProgress* progress) {
  return progress != nullptr && !progress->asked.empty();
}

// A check goes on to a silent producer only to reach one that has a callback. So producers that all
// say "unknown" by silence get one check between them for each step of the back-off.
Responsiveness ResponsivenessOf(const Timers& timers, const Checker& checker,
                                const Transaction& transaction) {
  if (!MayBeAsked(timers, checker, transaction)) return Responsiveness::kNone;
  const CheckProgress* progress = timers.transactions.Of(transaction).progress.get();
  const bool under_way = IsUnderWay(progress);
  if (under_way && std::ranges::count(progress->asked, checker.session) > 0) {
    return Responsiveness::kNone;
  }
  const bool has_callback = HasCallback(checker, transaction);
  if (!checker.silent) return has_callback ? Responsiveness::kAnswering : Responsiveness::kUntried;
  return under_way && has_callback && !progress->counted ? Responsiveness::kSilent
                                                         : Responsiveness::kNone;
}

}  // namespace

bool IsSender(const Checker& checker, const Transaction& transaction) {
  return checker.client == SenderOf(transaction);
}

bool HasCallback(const Checker& checker, const Transaction& transaction) {
  return checker.has_callback || IsSender(checker, transaction);
}

bool OnlySenderKnowsIfRunning(const Transaction& transaction) {
  return !transaction.guarded() && transaction.sender == ClientId::kNone;
}

bool Checker::Covers(const GuardId& guard) const {
  if (covers_all) return true;
  if (!guard) return covers_unguarded;
  return guard->empty() ? !guards.empty() : guards.contains(*guard);
}

Checker& Checkers::Add(SessionId session, const v1::RegisterRequest& request) {
  const auto [place, is_new] = by_session_.try_emplace(session);
  Checker& checker = place->second;
  if (is_new) {
    CheckerGroup& checker_group = groups_[request.group()];
    checker_group.group = request.group();
    checker.session = session;
    checker.checker_group = &checker_group;
    checker.has_callback = request.client() == 0;
    checker.client =
        ClientId{request.client() != 0 ? request.client() : Raw(*sessions_.Get(session).producer)};
    checker_group.members.insert(
        std::ranges::upper_bound(checker_group.members, session, {}, &Checker::session), &checker);
    checker_group.by_client[checker.client] = &checker;
  }
  checker.capacity = request.max_checks_in_flight();
  checker.timeout =
      request.check_timeout_ms() > 0 ? Millis(request.check_timeout_ms()) : Millis::max();
  checker.covers_all = !request.has_scope();
  checker.covers_unguarded = request.scope().unguarded();
  checker.guards = {request.scope().guards().begin(), request.scope().guards().end()};
  return checker;
}

void Checkers::Remove(const Checker& checker) {
  CheckerGroup& checker_group = *checker.checker_group;
  std::erase(checker_group.members, &checker);
  checker_group.by_client.erase(checker.client);
  for (Checker* member : checker_group.members) {
    if (member->client == checker.client) checker_group.by_client[member->client] = member;
  }
  if (checker_group.members.empty()) groups_.erase(groups_.find(checker_group.group));
  by_session_.erase(SessionId{checker.session});
}

void Checkers::Clear() {
  by_session_.clear();
  groups_.clear();
}

Checker* Checkers::Find(SessionId session) {
  const auto found = by_session_.find(session);
  return found == by_session_.end() ? nullptr : &found->second;
}

Checker* Checkers::Find(const std::string& group, ClientId client) {
  const auto checker_group = groups_.find(group);
  if (checker_group == groups_.end()) return nullptr;
  const auto found = checker_group->second.by_client.find(client);
  return found == checker_group->second.by_client.end() ? nullptr : found->second;
}

const std::vector<Checker*>& Checkers::MembersOf(const std::string& group) const {
  static const std::vector<Checker*> kNobody;
  const auto checker_group = groups_.find(group);
  return checker_group == groups_.end() ? kNobody : checker_group->second.members;
}

Checkers::Choice Checkers::Choose(const CheckerGroup& checker_group,
                                  const Transaction& transaction) const {
  const CheckProgress* progress = timers_.transactions.Of(transaction).progress.get();
  if (IsUnderWay(progress)) return ChooseMostResponsive(checker_group, transaction);
  const Choice sender = ChooseSender(checker_group, transaction);
  if (sender.checker != nullptr || sender.must_wait) return sender;

  const Choice responsive = ChooseMostResponsive(checker_group, transaction);
  const bool takes_turns = progress && progress->takes_turns;
  if (responsive.checker != nullptr && !takes_turns) return responsive;
  if (Checker* next = ChooseInTurn(checker_group, transaction)) return {.checker = next};
  const auto could_take_others = [&](const Checker* member) {
    return member->Covers(transaction.scope->guard) && HasRoom(*member);
  };
  return {.must_wait = responsive.must_wait ||
                       std::ranges::none_of(checker_group.members, could_take_others)};
}

Checkers::Choice Checkers::ChooseSender(const CheckerGroup& checker_group,
                                        const Transaction& transaction) const {
  const TransactionTimer& timer = timers_.transactions.Of(transaction);
  const CheckProgress* progress = timer.progress.get();
  const bool is_first = transaction.checks == 0 && !progress;
  const bool may_be_running =
      OnlySenderKnowsIfRunning(transaction) && !(progress && progress->sender_cannot_tell);
  if (!is_first && !may_be_running) return {};
  Checker* sender = nullptr;
  if (const auto found = checker_group.by_client.find(SenderOf(transaction));
      found != checker_group.by_client.end()) {
    sender = found->second;
  } else if (is_first && timer.last_asked != SessionId{}) {
    const auto named =
        std::ranges::find(checker_group.members, timer.last_asked, &Checker::session);
    if (named != checker_group.members.end()) sender = *named;
  }
  if (sender == nullptr || !MayBeAsked(timers_, *sender, transaction)) return {};
  if (HasRoom(*sender)) return {.checker = sender};
  return {.must_wait = may_be_running && IsWorthWaitingFor(*sender)};
}

Checkers::Choice Checkers::ChooseMostResponsive(const CheckerGroup& checker_group,
                                                const Transaction& transaction) const {
  Choice choice;
  Responsiveness best = Responsiveness::kNone;
  for (std::size_t i = 0; i < checker_group.members.size() && best != Responsiveness::kAnswering;
       ++i) {
    Checker& member =
        *checker_group.members[(checker_group.next_turn + i) % checker_group.members.size()];
    const Responsiveness responsiveness = ResponsivenessOf(timers_, member, transaction);
    if (responsiveness <= best) continue;
    if (HasRoom(member)) {
      choice.checker = &member;
      best = responsiveness;
    } else {
      choice.must_wait |= IsWorthWaitingFor(member);
    }
  }
  choice.must_wait &= choice.checker == nullptr;
  return choice;
}

// Each transaction goes round the group by itself, so that it comes to every member.
Checker* Checkers::ChooseInTurn(const CheckerGroup& checker_group,
                                const Transaction& transaction) const {
  const std::vector<Checker*>& members = checker_group.members;
  std::size_t first = checker_group.next_turn;
  if (const auto& progress = timers_.transactions.Of(transaction).progress) {
    first =
        std::ranges::upper_bound(members, progress->turn, {}, &Checker::session) - members.begin();
  }
  for (std::size_t i = 0; i < members.size(); ++i) {
    Checker* member = members[(first + i) % members.size()];
    if (MayBeAsked(timers_, *member, transaction) && HasRoom(*member)) return member;
  }
  return nullptr;
}

bool Checkers::CanPassOn(const Transaction& transaction) const {
  return timers_.transactions.Of(transaction).progress->asked.size() < kMostAskedPerCheck &&
         std::ranges::any_of(
             MembersOf(transaction.group->name),
             [&](const Checker* member) {
               return ResponsivenessOf(timers_, *member, transaction) != Responsiveness::kNone;
             });
}

std::size_t Checkers::CountFor(const Transaction& transaction) const {
  return std::ranges::count_if(MembersOf(transaction.group->name), [&](const Checker* member) {
    return member->Covers(transaction.scope->guard);
  });
}

bool Checkers::HasAnyToAsk(const Transaction& transaction) const {
  return std::ranges::any_of(MembersOf(transaction.group->name), [&](const Checker* member) {
    return MayBeAsked(timers_, *member, transaction);
  });
}

bool Checkers::HasKnownToAsk(const Transaction& transaction) const {
  return std::ranges::any_of(MembersOf(transaction.group->name), [&](const Checker* member) {
    return HasCallback(*member, transaction) && MayBeAsked(timers_, *member, transaction);
  });
}

bool Checkers::AwaitsAnswer(const Transaction& transaction) const {
  return std::ranges::any_of(MembersOf(transaction.group->name), [&](const Checker* member) {
    return (!member->silent || HasCallback(*member, transaction)) &&
           MayBeAsked(timers_, *member, transaction);
  });
}

bool Checkers::HasRoom(const Checker& checker) const {
  return checker.in_flight.size() < checker.capacity && !sessions_.IsCongested(checker.session);
}

bool Checkers::IsWorthWaitingFor(const Checker& checker) const {
  return !checker.silent && !checker.in_flight.empty();
}

}  // namespace escrow::core
