// The cluster that faults are applied to, with its network and its disks.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tests/broker/cluster/faults/network.h"
#include "tests/broker/host/volume.h"

namespace escrow::testing {

// Waits until every node is in sync, and has all that was committed before. Gives the leader.
NodeProcess& AwaitWhole(Cluster& cluster);
// Waits until `node` leads a whole cluster.
void MakeLeader(Cluster& cluster, const NodeProcess& node);
// Empty if the node does not answer.
v1::GetClusterResponse StatusOf(const NodeProcess& node);

class Testbed {
 public:
  // It has a volume of its own, which can be filled, if there is a network.
  static constexpr std::size_t kNodeOnVolume = 2;

  // Without a network, it uses no namespaces. With `old_broker`, the path of an earlier release's
  // escrow-broker, that program founds the cluster and runs each node until it is upgraded.
  explicit Testbed(const Network* network, std::filesystem::path old_broker = {});

  Cluster& cluster() { return cluster_; }
  NodeProcess& node(std::size_t number) { return cluster_.node(number); }
  std::size_t NumberOf(const NodeProcess& node);
  EtcdProcess& etcd() { return cluster_.etcd(); }
  const Network* network() const { return network_; }
  const Volume& volume() const { return volume_.value(); }
  // As this process reaches it.
  std::filesystem::path DataDirOf(std::size_t number);

  // These are for a node that is down.
  void Start(std::size_t number);
  void Wipe(std::size_t number);
  void Upgrade(std::size_t number);
  bool IsOld(std::size_t number) const;

 private:
  ClusterOptions Options();
  Placement Place(std::size_t number, Placement placement) const;
  std::filesystem::path ProgramOf(std::size_t number) const;

  const Network* network_;
  const std::filesystem::path old_broker_;
  const TempDir files_;
  std::optional<Volume> volume_;
  Cluster cluster_;
};

}  // namespace escrow::testing
