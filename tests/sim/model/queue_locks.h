// Who has been given which queue. Checks that a queue has one holder at a time.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "tests/sim/model/undoings.h"

namespace escrow::sim {

class QueueLocks {
 public:
  QueueLocks(World& world, const Stamp& now) : world_(world), now_(now) {}

  void OnAsked(const v1::LockQueuesRequest& request);
  void OnAnswered(const Execution& execution);
  void OnLocked(const Execution& execution, const v1::LockQueuesResponse& response);

 private:
  struct Holder {
    // Of its latest lock.
    Stamp asked = 0;
    Stamp granted = kNotYet;
    Millis travel{};
    Undoings unlocks;
  };

  bool HasLasted(Millis travel) const;

  World& world_;
  const Stamp& now_;
  // By topic and queue, and then by client.
  std::map<std::pair<std::string, std::uint32_t>, std::map<std::string, Holder>> holders_;
};

}  // namespace escrow::sim
