// Several nodes with their etcd and their links: what can befall them, and what must hold of them
// all.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "tests/sim/cluster/node_host.h"

namespace escrow::sim {

class Cluster {
 public:
  Cluster(World& world, Model& model);

  Hosts hosts();
  // More often than not, the one that etcd names as leader.
  NodeHost& SomeNode();
  // One of the faults that only a cluster can have.
  void Harm();

  // Empty once there is one leader, and all nodes are in sync and in touch with it.
  std::string FindDisorder();
  // Empty if their logs are undamaged and equal, as far as they reach back.
  std::string FindDifference();

 private:
  // Its epoch and position.
  using BatchName = std::pair<std::uint64_t, LogPosition>;

  void OnLead(NodeHost& leader);
  // Nothing unless the leader that etcd names is serving.
  std::optional<LogPosition> Committed() const;
  void RequireCommitsOnAllInSync();
  void RequireOnePredecessorPerBatch(NodeHost& node);

  Millis SomeTime();
  void Partition();
  void CutOffEtcd();
  void MayEndLease();
  void Ask(const v1::Command& command);
  void Transfer();
  void Remove();
  void LoseADisk();
  void NoteWhoHasCaughtUp();

  World& world_;
  Model& model_;
  Etcd etcd_{world_};
  PeerNetwork peer_network_{world_};
  std::deque<NodeHost> nodes_;
  const NodeHost* last_leader_ = nullptr;

  std::uint64_t last_epoch_ = 0;
  // The nodes that have lost a disk, and may not have copied all that was on it yet.
  std::set<std::string> lost_disks_;
  std::map<BatchName, BatchName> predecessors_;
};

}  // namespace escrow::sim
