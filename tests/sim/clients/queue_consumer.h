// Reads by queue, as RocketMQ's push consumer does: it divides the queues with the other members,
// pulls its own, sends back what it fails with, and commits now and then.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "tests/sim/clients/client.h"

namespace escrow::sim {

class QueueConsumer final : public Client {
 public:
  QueueConsumer(World& world, Network& network) : Client(world, network) {}

 private:
  struct Holding {
    std::string topic;
    std::uint32_t queue = 0;
    // All before it is finished.
    std::uint64_t offset = 0;
    bool is_dropped = false;
  };
  using Held = std::shared_ptr<Holding>;

  void OnStart() override;
  void OnDeath() override;

  void WatchMembers(std::uint64_t known_version);
  void CommitAndRebalance(const std::string& topic);
  void Rebalance(const std::string& topic, const v1::QueueOffsetsResponse& committed);
  void Lock(const Held& held, bool is_new);
  void Drop(const std::string& topic, std::uint32_t queue);
  void Pull(const Held& held);
  // Goes through the deliveries from the one of this rank on.
  void Handle(const Held& held, const v1::PullQueueResponse& pulled, int rank);
  v1::Command SendBack(const v1::PullQueueResponse& pulled, const v1::Delivery& delivery);

  std::string id_;
  std::string filter_ = kWantedTag;
  v1::JoinGroupResponse members_;
  std::map<std::pair<std::string, std::uint32_t>, Held> held_;
};

}  // namespace escrow::sim
