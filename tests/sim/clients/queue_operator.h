// Interferes with the group that reads by queue, and with the queues of its topic.
#pragma once

#include "tests/sim/clients/operator.h"

namespace escrow::sim {

// It works over the operator's connection.
class QueueOperator {
 public:
  QueueOperator(World& world, Operator& client) : world_(world), client_(client) {}

  // One action of the storm.
  void Interfere();
  void SetPaused(bool paused);

 private:
  void SetQueues();
  void Seek();
  void Pause();
  void ForgetFilter();
  void Look();

  Random& random() { return world_.random; }

  World& world_;
  Operator& client_;
};

}  // namespace escrow::sim
