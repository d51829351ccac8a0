// Checks what XA promises. A branch's sends, acks and outcome are those of a work in the ledger.
//
//   - Only a branch that all its producers have ended is prepared or committed.
//   - A prepared branch stays until its manager or an operator decides it, and then nothing
//   refuses.
//   - A heuristic outcome is reported, and truly, until it is forgotten.
//   - RECOVER lists the prepared and the heuristic branches, and no others.
#pragma once

#include <map>
#include <set>
#include <string>

#include "tests/sim/model/groups.h"
#include "tests/sim/model/ledger.h"

namespace escrow::sim {

class Branches {
 public:
  Branches(World& world, Ledger& ledger, Groups& groups, const Stamp& now)
      : world_(world), ledger_(ledger), groups_(groups), now_(now) {}

  // Whether the command is one for the three methods below.
  static bool Judges(const v1::Command& command);
  // Gives whether the broker sees these messages for the first time.
  bool OnCommand(const v1::Command& command);
  void OnAccepted(const Execution& execution, const v1::Reply& reply);
  void OnRefused(const Execution& execution, const v1::Error& error);

  bool Owns(const std::string& transaction) const { return names_.contains(transaction); }
  // Once the managers have finished: works out the outcomes that no reply told.
  void Close();

 private:
  struct Association {
    // Sequence numbers: of its last START that succeeded, and of its last END with TMSUCCESS.
    std::uint64_t started = 0;
    std::uint64_t ended = 0;
  };
  // The simulated managers never use an Xid twice.
  struct Branch {
    std::string name;
    std::string transaction;
    // The clock's travel at its first START.
    Millis began{};
    Millis timeout{};
    std::map<std::string, Association> producers;

    // What the broker has been asked for.
    Stamp removal_asked = kNotYet;
    Stamp forget_asked = kNotYet;
    // The calls that may have finished it once it was prepared, with their first executions.
    std::map<std::string, Stamp> finishers;
    bool rollback_asked = false;
    std::set<v1::Outcome> forced;

    // What the broker has revealed, and when it first did.
    Stamp started = kNotYet;
    Stamp prepared = kNotYet;
    Stamp rollback_only = kNotYet;
    Stamp heuristic = kNotYet;
    Stamp contested = kNotYet;
    Stamp gone = kNotYet;
    bool finished_by_manager = false;
  };
  struct Call {
    Stamp first_executed = kNotYet;
    Stamp succeeded = kNotYet;
  };

  // Gives whether the call is executed for the first time.
  bool NoteCall(const std::string& id);
  void OnXaAsked(const v1::XaRequest& request);
  void OnForceAsked(const v1::ForceBranchRequest& request);

  void OnCode(const v1::XaRequest& request, int code, Stamp asked);
  void RequireTrueCause(const Branch& branch, int code);
  void OnOk(Branch& branch, const v1::XaRequest& request, Stamp asked);
  void OnWrongState(const Branch& branch, const v1::XaRequest& request, Stamp asked);
  void OnForced(const v1::ForceBranchRequest& request, const v1::ForceBranchResponse& response,
                Stamp asked);
  bool MayRefuseForce(const v1::ForceBranchRequest& request, const v1::Error& error, Stamp asked);
  void OnRecovered(const v1::XaResponse& response, Stamp asked);
  void OnListed(const v1::ListBranchesResponse& response, Stamp asked);
  void OnInfo(const v1::BranchInfo& info, Stamp asked);

  // Each takes a fact about the branch, and holds it against the others.
  void IsThere(Branch& branch, Stamp asked);
  void IsEnded(const Branch& branch);
  void WasPrepared(Branch& branch);
  void IsDoomed(Branch& branch);
  void IsHeuristic(Branch& branch, v1::Outcome outcome);
  void IsFinished(Branch& branch, v1::Outcome outcome);
  // `call` is the id of the call that was told so, if it has one.
  void IsUnknown(Branch& branch, Stamp asked, const std::string& call = "");

  bool IsLastOfItsProducer(const std::string& id) const;
  // By its name or its transaction's id.
  Branch& Named(const std::string& name);
  const Work& WorkOf(const Branch& branch) const { return ledger_.works().at(branch.transaction); }
  void Reveal(Stamp& fact) const { fact = std::min(fact, now_); }

  World& world_;
  Ledger& ledger_;
  Groups& groups_;
  const Stamp& now_;
  std::map<std::string, Branch> branches_;
  // By transaction id.
  std::map<std::string, std::string> names_;
  std::map<std::string, Call> calls_;
  std::map<std::string, std::uint64_t> last_sequences_;
};

}  // namespace escrow::sim
