// A node's dealings with etcd: reading the roster, bidding to lead, and keeping the lease.
#pragma once

#include "broker/cluster/candidacy/pre_vote.h"
#include "broker/cluster/leader.h"
#include "broker/cluster/membership.h"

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
    // Its disk could take the start of an epoch, and it has not just failed to replay its log.
    bool can_lead = true;
  };

  Election(NodeContext& context, Registry& registry, runtime::Executor& executor);

  void Step(NodeState node);
  // Gives up the lease, naming who should lead next if it knows.
  void OnSteppedDown(const Leader& leader);
  // The link from the leader of `epoch` has closed, and not by this node's doing.
  void OnLeaderHungUp(std::uint64_t epoch) { hang_up_ = {epoch, context_.awake}; }

  PreVote& pre_vote() { return pre_vote_; }
  Membership& membership() { return membership_; }
  const Membership& membership() const { return membership_; }
  bool is_member() const { return membership_.is_member(); }
  // Whether the roster's epoch is one that this process has won and not used yet.
  bool HasWon() const;
  // The leader before its last bid, unless that one had handed over.
  const std::string& presumed_dead() const { return presumed_dead_; }
  bool is_settled() const { return !is_busy_ && !may_hold_lease_; }
  const Registry::RosterSnapshot& snapshot() const { return snapshot_; }
  // Of the last request.
  const absl::Status& error() const { return error_; }

 private:
  using EtcdRequest = Registry::EtcdRequest;

  struct HangUp {
    std::uint64_t epoch = 0;
    core::Deadline at;
  };

  EtcdRequest Plan(NodeState node);
  std::optional<EtcdRequest> PlanLease(const Leader& leader) const;
  void Start(EtcdRequest request);
  peers::Roster Bid();
  bool IsEligible(NodeState node) const;
  std::optional<core::Deadline> LeaderlessFrom() const;
  bool ShouldBid(NodeState node) const;
  void OnDone(absl::StatusOr<Registry::RosterSnapshot> snapshot);

  NodeContext& context_;
  Registry& registry_;
  runtime::Executor& executor_;
  Membership membership_;
  PreVote pre_vote_{context_};

  bool is_busy_ = false;
  core::Deadline polled_at_;
  bool has_snapshot_ = false;
  Registry::RosterSnapshot snapshot_;
  absl::Status error_;
  std::optional<core::Deadline> vacant_since_;
  // Until it follows again.
  std::optional<HangUp> hang_up_;

  bool may_hold_lease_ = false;
  // The last epoch that it has bid for, until it has led or lost that.
  std::uint64_t bid_ = 0;
  std::string presumed_dead_;
  core::Deadline no_bid_before_;
  // Of the term that has just ended.
  std::optional<std::pair<std::uint64_t, std::string>> successor_hint_;
};

}  // namespace escrow::cluster
