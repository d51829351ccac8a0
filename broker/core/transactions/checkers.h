// The connected checkers, and which of them is asked about a transaction next.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "broker/core/sessions.h"
#include "broker/core/state/state.h"
#include "broker/core/timers/timers.h"

namespace escrow::core {

struct CheckerGroup;

struct InFlightCheck {
  Deadline timeout;
  // Otherwise it is neither counted nor written to the log.
  bool recorded = false;
  GuardId guard;
};

struct Checker {
  // Whether it answers for transactions with this guard.
  bool Covers(const GuardId& guard) const;

  SessionId session{};
  ClientId client = ClientId::kNone;
  CheckerGroup* checker_group = nullptr;
  std::uint32_t capacity = 0;
  // Its own, which can only shorten its group's.
  Millis timeout{};
  // See v1::RegisterRequest::Scope.
  bool covers_all = true;
  bool covers_unguarded = true;
  absl::flat_hash_set<std::string> guards;
  // It is known to have a check callback. Silence says nothing about a transaction otherwise.
  bool has_callback = false;
  // It has answered nothing since it last let a check time out.
  bool silent = false;
  std::map<TransactionId, InFlightCheck> in_flight;
};

// The connected checkers of one producer group.
struct CheckerGroup {
  std::string group;
  // Sorted by session.
  std::vector<Checker*> members;
  // The newest session of each.
  absl::flat_hash_map<ClientId, Checker*> by_client;
  std::size_t next_turn = 0;
  std::size_t in_flight = 0;
};

class Checkers {
 public:
  struct Choice {
    Checker* checker = nullptr;
    // Without a checker: the one to ask has yet to connect or to finish other checks.
    bool must_wait = false;
  };

  Checkers(const Timers& timers, const Sessions& sessions) : timers_(timers), sessions_(sessions) {}

  // Also takes the changed registration of one that is a checker already.
  Checker& Add(SessionId session, const v1::RegisterRequest& request);
  // Its checks in flight have been taken.
  void Remove(const Checker& checker);
  void Clear();

  Checker* Find(SessionId session);
  Checker* Find(const std::string& group, ClientId client);
  bool Contains(SessionId session) const { return by_session_.contains(session); }
  std::map<std::string, CheckerGroup>& groups() { return groups_; }
  // Empty for a group without checkers.
  const std::vector<Checker*>& MembersOf(const std::string& group) const;

  // Who begins the transaction's next check, or takes over the one that is under way.
  Choice Choose(const CheckerGroup& checker_group, const Transaction& transaction) const;
  // Whether the check that is under way can go on to another producer at once.
  bool CanPassOn(const Transaction& transaction) const;

  // Those that cover its guard.
  std::size_t CountFor(const Transaction& transaction) const;
  // Whether one of them has not said "roll back" and: nothing more; has a callback; may have one.
  bool HasAnyToAsk(const Transaction& transaction) const;
  bool HasKnownToAsk(const Transaction& transaction) const;
  bool AwaitsAnswer(const Transaction& transaction) const;

 private:
  bool HasRoom(const Checker& checker) const;
  // It will have room within one time-out.
  bool IsWorthWaitingFor(const Checker& checker) const;
  Choice ChooseSender(const CheckerGroup& checker_group, const Transaction& transaction) const;
  Choice ChooseMostResponsive(const CheckerGroup& checker_group,
                              const Transaction& transaction) const;
  Checker* ChooseInTurn(const CheckerGroup& checker_group, const Transaction& transaction) const;

  const Timers& timers_;
  const Sessions& sessions_;

  std::map<SessionId, Checker> by_session_;
  std::map<std::string, CheckerGroup> groups_;
};

// Whether the checker is the process that prepared the transaction.
bool IsSender(const Checker& checker, const Transaction& transaction);
bool HasCallback(const Checker& checker, const Transaction& transaction);

// Only the sender knows whether the local work of such a transaction is still running. A guard
// waits for the work in the database, and RocketMQ's clients do not keep track of theirs.
bool OnlySenderKnowsIfRunning(const Transaction& transaction);

}  // namespace escrow::core
