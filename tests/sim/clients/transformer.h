// Consumes and produces in one transaction, which it stages in parts under a transactional id.
#pragma once

#include <string>

#include "tests/sim/clients/client.h"
#include "tests/sim/databases.h"

namespace escrow::sim {

class Transformer final : public Client {
 public:
  Transformer(World& world, Network& network, Databases& databases)
      : Client(world, network), databases_(databases) {}

 private:
  void OnStart() override;
  void OnDeath() override { id_.clear(); }
  std::optional<v1::Command> Greeting() override;
  void OnGreeted(const v1::Reply& reply) override;

  // Pulls behind the messages that it has, which the request lists.
  void Gather(const v1::StageRequest& request);
  void Begin(v1::StageRequest request);
  void Stage(v1::StageRequest request);
  void Continue(const v1::StageRequest& staged);
  void RollBack(const std::string& id);
  // Whether it may go on.
  bool Survives(const v1::Reply& reply);
  void Rest();

  Databases& databases_;
  std::string id_;
  std::uint64_t sequence_ = 0;
};

}  // namespace escrow::sim
