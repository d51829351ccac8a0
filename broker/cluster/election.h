// A node's dealings with etcd: founding or joining the cluster, bidding to lead, and keeping the
// lease.
#pragma once

#include <deque>
#include <random>

#include "broker/cluster/leader.h"

namespace escrow::cluster {

// One request is under way at a time. The lease only says when to bid: an epoch is won by a
// compare-and-swap of the roster, and enforced by the replicas' promises.
class Election {
 public:
  // The node as it is at this step.
  struct NodeState {
    // Null unless it has a term that has not ended.
    Leader* leader = nullptr;
    bool follows = false;
    bool draining = false;
    // Its disk could take the start of an epoch.
    bool has_room = true;
  };

  Election(NodeContext& context, Registry& registry, runtime::Executor& executor);

  void Step(NodeState node);
  // Gives up the lease, naming who should lead next if it knows.
  void OnSteppedDown(const Leader& leader);
  // Has an operator's TransferLeadership or RemoveNode carried out and answered.
  void Request(SessionId session, const v1::Command& command);

  // Whether this process is on the roster. Until then it does not know the epoch, and follows
  // nobody.
  bool is_member() const { return is_member_; }
  // Whether the roster's epoch is one that this process has won and not used yet.
  bool HasWon() const;
  bool is_settled() const { return !is_busy_ && !may_hold_lease_; }
  const Registry::RosterSnapshot& snapshot() const { return snapshot_; }
  // Of the last request.
  const absl::Status& error() const { return error_; }

 private:
  using EtcdRequest = Registry::EtcdRequest;

  struct AdminRequest {
    SessionId session{};
    v1::Command command;
    // A request to etcd has begun since it came.
    bool has_etcd_request = false;
  };

  EtcdRequest Plan(NodeState node);
  void Start(EtcdRequest request);
  peers::Roster Bid();
  std::optional<peers::Roster> Found();
  std::optional<peers::Roster> Enroll();
  std::optional<peers::Roster> Grant(NodeState node);
  bool IsSnapshotFreshFor(const AdminRequest& admin) const;
  bool ShouldBid(NodeState node) const;
  void OnDone(absl::StatusOr<Registry::RosterSnapshot> snapshot);
  absl::Status Accept(const peers::Roster& roster);
  void Answer(core::Refusal refusal);

  NodeContext& context_;
  Registry& registry_;
  runtime::Executor& executor_;
  std::mt19937_64 random_;
  peers::Roster::Member self_;

  bool is_busy_ = false;
  core::Deadline polled_at_;
  std::uint64_t promised_before_request_ = 0;
  bool has_snapshot_ = false;
  Registry::RosterSnapshot snapshot_;
  absl::Status error_;
  std::optional<core::Deadline> vacant_since_;

  bool is_member_ = false;
  bool may_hold_lease_ = false;
  // The last epoch that it has bid for, until it has led or lost that.
  std::uint64_t bid_ = 0;
  core::Deadline no_bid_before_;
  // Of the term that has just ended.
  std::optional<std::pair<std::uint64_t, std::string>> successor_hint_;

  std::deque<AdminRequest> admin_requests_;
  bool is_granting_ = false;
};

}  // namespace escrow::cluster
