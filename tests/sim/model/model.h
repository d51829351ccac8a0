// Judges the broker by its commands, replies and checks alone. It shares no code with the core.
//
// The promises, as failures number them:
//   1. An OK is on disk.                     5. A retry makes no duplicate.
//   2. A half is invisible until commit.     6. Nothing owed is dropped.
//   3. One final answer.                     7. An acknowledged message never returns.
//   4. All or nothing.                       8. Finishing beats starting.
// branches.h has those of XA, queues.h those of reading by queue, and owners.h those of attaching.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "broker/core/base/ids.h"
#include "tests/sim/model/branches.h"
#include "tests/sim/model/groups.h"
#include "tests/sim/model/ledger.h"
#include "tests/sim/model/owners.h"
#include "tests/sim/model/queues.h"

namespace escrow::sim {

using core::SessionId;

class Model {
 public:
  explicit Model(World& world) : world_(world) {}

  // A broker has started, or a node has begun to lead.
  void OnStart();
  void OnFreeBytes(std::uint64_t free_bytes);
  void OnCommand(SessionId session, const v1::Command& command);
  // A node has refused a command for want of a leader. Gives whether that is to be the client's
  // answer.
  bool OnTurnedAway(SessionId session, const v1::Reply& reply);
  void On(SessionId session, const v1::Reply& reply);
  void On(SessionId session, const v1::Check& check);

  Ledger& ledger() { return ledger_; }
  Groups& groups() { return groups_; }
  Branches& branches() { return branches_; }
  Queues& queues() { return queues_; }

 private:
  // A producer with the transactional id.
  struct Instance {
    // It comes before whatever is asked after this.
    Stamp registered = kNotYet;
    Stamp fenced = kNotYet;
  };

  struct Registration {
    std::string group;
    // Of the broker or leader that had it.
    Stamp started = 0;
    // Those that it has attached.
    std::vector<std::string> guards;
  };

  void RequireInOrder(SessionId session, const v1::Command& command, const v1::Reply& reply);
  bool RollsBackNothing(const v1::Command& command, Stamp asked) const;
  void OnPaused(Stamp asked);
  void OnInstance(const std::string& producer, Stamp asked);
  void OnLatestInstance(const std::string& producer, Stamp asked);
  void OnStaged(const Execution& execution, const v1::StageResponse& response);
  void OnAccepted(SessionId session, const Execution& execution, const v1::Reply& reply);
  void OnRefused(const Execution& execution, const v1::Error& error);
  void Note(SessionId session, absl::string_view direction,
            const google::protobuf::Message& message);

  World& world_;
  Stamp now_ = 0;
  Ledger ledger_{world_, now_};
  Groups groups_{world_, ledger_, now_};
  Branches branches_{world_, ledger_, groups_, now_};
  Queues queues_{world_, ledger_, now_};
  Owners owners_{world_, now_};

  // Kept for its memory.
  std::string serialized_;
  Stamp started_ = 0;
  // By session and request id.
  std::map<std::pair<SessionId, std::uint64_t>, Execution> unanswered_;
  std::set<std::pair<SessionId, std::uint64_t>> turned_away_;
  std::map<SessionId, Registration> registrations_;
  std::map<std::string, std::string> group_of_producer_;
  std::map<std::string, Instance> instances_;
  std::optional<Millis> disk_short_since_;
  int rollbacks_of_nothing_ = 0;
  Stamp last_pause_command_ = 0;
  Stamp delivery_paused_ = kNotYet;
};

}  // namespace escrow::sim
