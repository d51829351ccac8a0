// What must hold of all the nodes together: the rules of docs/replication.md.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "tests/sim/cluster/deployment.h"

namespace escrow::sim {

class Checks {
 public:
  Checks(Deployment& deployment, Model& model)
      : world_(deployment.world), deployment_(deployment), model_(model) {}

  // After each step in which the node serves as leader.
  void OnServed(NodeHost& leader, bool is_first);
  void OnSent(NodeHost& node, const PeerMessage& message, std::uint64_t epoch);
  void RequireNoForks();

  // Since the founding, or since etcd last lost its data.
  bool has_served_on_this_etcd() const { return served_after_losses_ == deployment_.etcd.losses(); }
  // False unless the leader that etcd names is serving.
  bool HasAllThatIsCommitted(const NodeHost& node) const;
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
  void RequireIntactOnlyOnceCaughtUp(const NodeHost& node, const cluster::peers::Position& position,
                                     std::uint64_t epoch);
  void RequireCommitsOnAllInSync();
  void RequireOnePredecessorPerBatch(NodeHost& node);

  World& world_;
  Deployment& deployment_;
  Model& model_;
  const NodeHost* last_leader_ = nullptr;
  std::uint64_t last_epoch_ = 0;
  std::optional<int> served_after_losses_;
  // By etcd's losses and rank, the highest epoch that any of a node's processes has led or
  // followed.
  std::map<std::pair<int, int>, std::uint64_t> highest_epochs_;
  // By rank and disk: what was committed when it last told the leader that its log was empty.
  std::map<std::pair<int, int>, LogPosition> to_copy_;
  std::map<BatchName, BatchName> predecessors_;
  // By a leader's rank, the last batch that a follower had synced before it.
  std::map<int, BatchName> outrun_at_;
};

}  // namespace escrow::sim
