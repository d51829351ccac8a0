// Attaches to a temporary queue of its own, or to a temporary group that others want too. It sends
// and consumes there for a while, loses connections with messages in hand, and detaches or dies.
#pragma once

#include <optional>
#include <string>

#include "tests/sim/clients/client.h"

namespace escrow::sim {

class Visitor final : public Client {
 public:
  Visitor(World& world, Network& network, int rank) : Client(world, network), rank_(rank) {}

 private:
  void OnStart() override;
  void OnDeath() override { is_attached_ = false; }
  std::optional<v1::Command> Greeting() override;
  void OnGreeted(const v1::Reply& reply) override;

  void Step();
  void StepLater();
  void Send();
  v1::Command PullAs(const std::string& owner);
  void Handle(const v1::PullResponse& response);
  void Browse();
  void Detach();
  void VisitAgain();

  const int rank_;
  int visits_ = 0;
  v1::AttachRequest attach_;
  bool is_attached_ = false;
};

}  // namespace escrow::sim
