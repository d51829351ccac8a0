// The rules for check-backs: whom to ask about an undecided transaction, when, and how often.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/btree_set.h"
#include "broker/core/context.h"

namespace escrow::core {

class Checking {
 public:
  explicit Checking(Context& context) : context_(context) {}

  // The session has registered, and offers to answer for its producer group.
  void AddChecker(SessionId session, const v1::RegisterRequest& request);
  void OnSessionClosed(SessionId session);
  // Forgets every checker and every question, without holding that against any transaction.
  void Stop();

  Refusal Answer(const v1::AnswerRequest& request, Call& call);
  Refusal CheckNow(const v1::CheckNowRequest& request, Call& call);
  // The check for `session` could not be made, because one of its messages cannot be read.
  void OnUnreadable(SessionId session, TransactionId id, const absl::Status& cause);

  // Frees the checkers that were asked about transactions which others have decided.
  void ForgetMootChecks();

  // While set, every check is a probe, so that an outage cannot use up the disk's reserve.
  void SpareTheDisk(bool spare) { spare_the_disk_ = spare; }

  // Ends the checks that have timed out, and starts those that are due.
  void Run();
  // When Run() next has something to do.
  Deadline NextDue();

  std::size_t CountCheckers(const std::string& group) const;
  bool IsChecker(SessionId session) const { return checkers_.contains(session); }

 private:
  struct Question {
    Deadline timeout;
    // A probe, as of a parked transaction, is neither counted nor recorded.
    bool probe = false;
  };
  struct Team;
  struct Checker {
    Team* team = nullptr;
    std::uint32_t capacity = 0;
    // Its own, which can only shorten its group's.
    Millis timeout{};
    std::map<TransactionId, Question> questions;
  };
  // The connected checkers of one producer group.
  struct Team {
    std::string group;
    // Sorted.
    std::vector<SessionId> members;
    std::size_t next_turn = 0;
    std::size_t questions = 0;
    // Probes are rationed, and each answer that decides earns more.
    std::size_t probe_ration = 0;
    Deadline next_ration;
  };

  bool CanAsk(SessionId session);
  bool CanAskAnyone(const Team& team);
  SessionId Choose(Team& team, const Transaction& transaction);
  // The first transaction of the queue, if it is due and somebody can be asked.
  Transaction* NextToAsk(const Team& team, CheckQueue ProducerGroup::* queue);
  void Ask(Team& team, Transaction& transaction);
  std::optional<Question> TakeQuestion(SessionId session, TransactionId id);
  void EndUndecided(SessionId session, TransactionId id, const std::string& detail,
                    bool ask_again_at_once);
  void Exhaust(Transaction& transaction, const CheckPolicy& policy);
  Millis TimeoutOf(const Checker& checker) const;

  Context& context_;
  bool spare_the_disk_ = false;
  std::map<SessionId, Checker> checkers_;
  std::map<std::string, Team> teams_;
  absl::btree_set<std::tuple<Deadline, SessionId, TransactionId>> timeouts_;
};

}  // namespace escrow::core
