// Commands of one kind, such as seeks, that undo what the broker has revealed before.
#pragma once

#include <set>

#include "tests/sim/model/execution.h"
#include "tests/sim/world.h"

namespace escrow::sim {

class Undoings {
 public:
  // A single broker executes a command at once. In a cluster that is some time before its answer.
  void OnAsked(const World& world, Stamp now) {
    latest_ = now;
    if (world.scenario.is_cluster()) unanswered_.insert(now);
  }
  // Of any command.
  void OnAnswered(Stamp asked, Stamp now) {
    if (unanswered_.erase(asked) > 0) latest_ = now;
  }
  // Whether one may have been executed after a command that was asked then.
  bool MayFollow(Stamp asked) const { return latest_ > asked || !unanswered_.empty(); }

 private:
  Stamp latest_ = 0;
  std::set<Stamp> unanswered_;
};

}  // namespace escrow::sim
