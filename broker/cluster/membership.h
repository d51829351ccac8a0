// Who is on the roster: founding or joining the cluster, and the changes that operators ask for.
#pragma once

#include <deque>
#include <random>

#include "broker/cluster/node_context.h"
#include "broker/cluster/roster.h"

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

  // Has an operator's request carried out and answered.
  void Request(SessionId session, const v1::Command& command);

  // The roster that would make this process a member.
  std::optional<peers::Roster> Join(const Snapshot& snapshot);
  // The roster that an operator asks a member for. `hears_leader` also holds on the leader itself.
  std::optional<peers::Roster> Grant(const Snapshot& snapshot, bool hears_leader);
  bool WantsPoll(const Snapshot& snapshot) const;

  void OnRequestStarted();
  // Turns an answer that must not be believed into an error.
  void OnRequestDone(absl::StatusOr<Snapshot>& snapshot);

 private:
  struct AdminRequest {
    SessionId session{};
    v1::Command command;
    // A request to etcd has begun since it came.
    bool has_etcd_request = false;
  };

  std::optional<peers::Roster> Found();
  std::optional<peers::Roster> Enroll(const Snapshot& snapshot);
  bool IsFreshFor(const Snapshot& snapshot, const AdminRequest& admin) const;
  absl::Status Accept(const peers::Roster& roster);
  void Answer(core::Refusal refusal);

  NodeContext& context_;
  std::mt19937_64 random_;
  peers::Roster::Member self_;
  bool is_member_ = false;
  std::uint64_t promised_before_request_ = 0;

  std::deque<AdminRequest> admin_requests_;
  bool is_granting_ = false;
};

}  // namespace escrow::cluster
