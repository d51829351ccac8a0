#include "tests/sim/cluster/deployment.h"

namespace escrow::sim {

Deployment::Deployment(World& world_to_use, Model& model) : world(world_to_use) {
  for (int rank = 0; rank < world.scenario.nodes; ++rank)
    nodes.emplace_back(world, model, rank, etcd, links);
}

NodeHost& Deployment::SomeNode() {
  const std::string& leader = etcd.roster().leader();
  const bool leads = !leader.empty() && world.random.Percent(40);
  return leads ? Named(leader) : nodes[world.random.Next() % nodes.size()];
}

NodeHost& Deployment::SomeOtherThan(const NodeHost& node) {
  return nodes[(node.rank() + 1 + (world.random.Next() % (nodes.size() - 1))) % nodes.size()];
}

NodeHost* Deployment::Leader() {
  const std::string& name = etcd.roster().leader();
  return !name.empty() && Named(name).runtime() != nullptr ? &Named(name) : nullptr;
}

}  // namespace escrow::sim
