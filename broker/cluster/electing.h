// A node's dealings with etcd: founding or joining the cluster, bidding to lead, and keeping the
// lease.
#pragma once

#include <deque>
#include <random>

#include "broker/cluster/leader.h"

namespace escrow::cluster {

// One errand is under way at a time. The lease only says when to bid: an epoch is won by a
// compare-and-swap of the roster, and enforced by the replicas' promises.
class Electing {
 public:
  // The node as it is at this step.
  struct Standing {
    // Null unless it has a term that has not ended.
    Leader* leader = nullptr;
    bool follows = false;
    bool draining = false;
  };

  Electing(Premises& premises, Registry& registry, runtime::Executor& executor);

  void Step(Standing standing);
  // Gives up the lease, naming who should lead next if it knows.
  void OnRetired(const Leader& leader);
  // Has an operator's TransferLeadership or RemoveNode carried out and answered.
  void Request(SessionId session, const v1::Command& command);

  // Whether this process is on the roster. Until then it does not know the epoch, and follows
  // nobody.
  bool is_member() const { return is_member_; }
  // Whether the roster's epoch is one that this process has won and not used yet.
  bool HasWon() const;
  bool is_settled() const { return !is_busy_ && !may_hold_lease_; }
  const Registry::Sight& sight() const { return sight_; }
  // Of the last errand.
  const absl::Status& error() const { return error_; }

 private:
  using Errand = Registry::Errand;

  struct Wish {
    SessionId session{};
    v1::Command command;
    // An errand has set out since it came.
    bool has_errand = false;
  };

  Errand Plan(Standing standing);
  void Start(Errand errand);
  peers::Roster Bid();
  std::optional<peers::Roster> Found();
  std::optional<peers::Roster> Enrol();
  std::optional<peers::Roster> Grant(Standing standing);
  bool IsSightFreshFor(const Wish& wish) const;
  bool ShouldBid(Standing standing) const;
  void OnDone(absl::StatusOr<Registry::Sight> sight);
  absl::Status Accept(const peers::Roster& roster);
  void Answer(core::Refusal refusal);

  Premises& premises_;
  Registry& registry_;
  runtime::Executor& executor_;
  std::mt19937_64 random_;
  peers::Roster::Member self_;

  bool is_busy_ = false;
  core::Deadline looked_at_;
  std::uint64_t promised_before_errand_ = 0;
  bool has_sight_ = false;
  Registry::Sight sight_;
  absl::Status error_;
  std::optional<core::Deadline> vacant_since_;

  bool is_member_ = false;
  bool may_hold_lease_ = false;
  // The last epoch that it has bid for, until it has led or lost that.
  std::uint64_t bid_ = 0;
  core::Deadline no_bid_before_;
  // Of the term that has just ended.
  std::optional<std::pair<std::uint64_t, std::string>> bequest_;

  std::deque<Wish> wishes_;
  bool is_granting_ = false;
};

}  // namespace escrow::cluster
