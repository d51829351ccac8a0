// The machines of a cluster: its nodes, the links between them, and their etcd.
#pragma once

#include <deque>
#include <string>

#include "tests/sim/cluster/node_host.h"

namespace escrow::sim {

struct Deployment {
  Deployment(World& world_to_use, Model& model);

  NodeHost& Named(const std::string& name) { return nodes[name.front() - '0']; }
  // More often than not, the one that etcd names as leader.
  NodeHost& SomeNode();
  NodeHost& SomeOtherThan(const NodeHost& node);
  // The one that etcd names, if it serves.
  NodeHost* Leader();

  World& world;
  Etcd etcd{world};
  PeerNetwork links{world};
  std::deque<NodeHost> nodes;
};

}  // namespace escrow::sim
