// Looks at the broker, and interferes: forces decisions, pauses, recalls, redrives.
#pragma once

#include <string>

#include "tests/sim/clients/client.h"
#include "tests/sim/databases.h"

namespace escrow::sim {

class Operator final : public Client {
 public:
  Operator(World& world, Network& network, const Databases& databases)
      : Client(world, network), databases_(databases) {}

  // Runs the world until the command, which is in Protobuf's text format, has been answered.
  v1::Reply Ask(const std::string& command);
  // Sends a dead letter back to its group; after the storm, one after another.
  void Redrive();
  // Of the groups that are not meant to have dead letters, for a storm long enough to cause some.
  void LiftLimitsOnAttempts();

 private:
  void OnStart() override;

  void Post(const std::string& command, Handler on_reply = [](const v1::Reply& /*reply*/) {});
  std::string SomeTransaction();

  void Inspect();
  void Replay();
  void Force();
  void ForceBranch();
  void CheckNow();
  void Pause();
  void LetExpire();
  void Recall();
  void LimitAttempts();
  void ReadLog();

  const Databases& databases_;
};

}  // namespace escrow::sim
