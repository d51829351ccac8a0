// Who is on the roster: joining the cluster, noticing that etcd has no roster to believe, and the
// changes that operators ask for.
#pragma once

#include <deque>
#include <random>

#include "broker/cluster/founding/roll_call.h"
#include "broker/cluster/node_context.h"

namespace escrow::cluster {

// Election makes the requests to etcd, and tells this of each.
class Membership {
 public:
  using Snapshot = Registry::RosterSnapshot;

  explicit Membership(NodeContext& context);

  // Whether this process is on the roster. Until then it does not know the epoch, and follows
  // nobody.
  bool is_member() const { return is_member_; }
  const std::string& name() const { return self_.name(); }

  bool lacks_roster() const { return roll_call_.has_value(); }
  // The logs are being compared, or have forked, so it may neither lead nor follow.
  bool is_halted() const { return is_halted_; }
  v1::GetClusterResponse::Need needs() const;
  // What is needed, for an operator. Empty if nothing is.
  std::string Explain() const;
  // Adds what is needed to a node's status.
  void Describe(v1::GetClusterResponse& status) const;

  // Has an operator's request carried out and answered.
  void Request(SessionId session, const v1::Command& command);
  // Another node knows a roster that this node's does not follow from. etcd's has to.
  void OnContradicted(const peers::Lineage& lineage) { witness_ = lineage; }

  // The record that would bring this process closer to being a member.
  std::optional<peers::Roster> Join(const Snapshot& snapshot);
  // The roster that an operator asks a member for. `hears_leader` also holds on the leader itself.
  std::optional<peers::Roster> Grant(const Snapshot& snapshot, bool hears_leader);
  bool WantsPoll(const Snapshot& snapshot) const;

  // Stamps the proposal, and says which record it replaces.
  void OnRequestStarted(Registry::EtcdRequest& request);
  // Turns an answer that must not be believed into an error, or into one without a roster.
  void OnRequestDone(absl::StatusOr<Snapshot>& snapshot);

 private:
  struct AdminRequest {
    SessionId session{};
    v1::Command command;
    // A request to etcd has begun since it came.
    bool has_etcd_request = false;
  };
  // What a roster that etcd gives from now on must not fall behind.
  struct Floor {
    std::uint64_t promised = 0;
    peers::Lineage own;
    peers::Lineage witness;
  };

  std::optional<peers::Roster> Enroll(const Snapshot& snapshot);
  std::optional<peers::Roster> AnswerRollCall(const peers::RollCall& recorded);
  Entry OwnEntry() const;
  core::Refusal Initiate(const v1::Command& command, peers::Roster& record);
  std::optional<peers::Roster> GiveUpInSync(const v1::InitClusterRequest& request,
                                            const peers::Roster& roster, bool has_leader) const;

  bool IsFreshFor(const Snapshot& snapshot, const AdminRequest& admin) const;
  bool HasGoneBack(const Snapshot& snapshot) const;
  void OnRollCall(const peers::RollCall& call);
  absl::Status CheckBelongs(const peers::Roster& roster) const;
  absl::Status Accept(const peers::Roster& roster);
  void Answer(core::Refusal refusal, bool changed = false);

  NodeContext& context_;
  std::mt19937_64 random_;
  peers::Roster::Member self_;
  bool is_member_ = false;

  // Of the last record that was read, and of the last roster that was believed.
  std::int64_t revision_ = 0;
  std::int64_t believed_revision_ = 0;
  Floor before_request_;
  peers::Lineage witness_;
  // Set while etcd has no roster to believe.
  std::optional<peers::RollCall> roll_call_;
  bool is_halted_ = false;
  bool is_displaced_ = false;

  std::deque<AdminRequest> admin_requests_;
  bool is_granting_ = false;
};

}  // namespace escrow::cluster
