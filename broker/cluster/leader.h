// A node's term as leader, from the epoch that etcd gave it until it gives way.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "broker/cluster/follower_replicator.h"
#include "broker/cluster/roster.h"
#include "broker/cluster/scrub/copies.h"
#include "broker/runtime/runtime.h"

namespace escrow::cluster {

// Its one rule: nothing is committed before it is durable on every node that etcd has in sync, or
// may come to have by a proposal of this leader's. Timing only decides what it proposes.
class Leader {
 public:
  Leader(NodeContext& context, const Registry::RosterSnapshot& snapshot,
         const std::string& presumed_dead);

  // The roster is still of this epoch.
  void OnSnapshot(const Registry::RosterSnapshot& snapshot);
  // The change of the roster that it wants now. It reckons with that from here on.
  std::optional<peers::Roster> Propose();

  // Null if the link is none of its own.
  FollowerReplicator* FindReplicator(LinkId link);
  void Step();

  // Answers what it has taken, and then steps down in favour of an in-sync node, if there is one.
  void HandOver();
  // At once. It may be destroyed when its jobs have ended.
  void StepDown(const std::string& reason);
  bool has_stepped_down() const { return phase_ == Phase::kSteppedDown; }
  // For a while it has reached too few nodes to serve, and another node might reach more.
  bool is_stalled() const { return is_stalled_; }
  // Once it has stepped down: who should lead next, if it knows.
  const std::string& successor() const { return successor_; }

  std::uint64_t epoch() const { return roster_.epoch(); }
  // Null unless it serves.
  runtime::Runtime* runtime() const { return has_stepped_down() ? nullptr : runtime_.get(); }
  // Null unless it has served, or was about to.
  std::shared_ptr<const core::StateMachine> machine() const {
    return runtime_ ? runtime_->machine() : nullptr;
  }
  Copies copies() const;
  v1::GetClusterResponse Report() const;
  // Why it takes no commands.
  std::string Outage() const;

 private:
  enum class Phase : std::uint8_t {
    // Finding out whether its log has all that was committed.
    kComparing,
    // Writing the epoch's first batch and waiting for that to be committed, and with it all before.
    kEstablishing,
    kRecovering,
    kServing,
    kHandingOver,
    kSteppedDown,
  };

  void Compare();
  bool IsUncontradicted() const;
  // Steps down if that cannot be saved.
  bool NoteRoster();
  void BeginEpoch();
  void Recover();
  void OnRecoveryFailed(const absl::Status& cause);
  void Serve();
  void Replicate();
  void AdvanceCommit();
  void WatchReplicas();
  void WatchDisk();

  bool IsCounted(const std::string& name) const;
  bool IsConnected(const std::string& name) const;
  bool KeepsUp(const std::string& name) const;
  bool CanSucceed(const std::string& name) const;
  std::optional<runtime::FollowerDisk> FullestFollower() const;
  // The counted nodes that it is waiting for in vain.
  Names Missing() const;
  const Options& options() const { return context_.options; }

  NodeContext& context_;
  peers::Roster roster_;
  std::int64_t revision_ = 0;
  Phase phase_ = Phase::kComparing;
  Progress progress_;
  // The end of the epoch's first batch.
  LogPosition established_at_{};
  std::uint64_t confirmed_round_ = 0;
  std::unique_ptr<runtime::Runtime> runtime_;
  // Never erased from, since jobs refer to them.
  std::map<std::string, FollowerReplicator> replicators_;

  Names recorded_;
  // In proposals that etcd may yet take.
  Names proposed_;
  // Counted ahead of being proposed.
  Names joining_;

  std::string successor_;
  core::Deadline next_heartbeat_;
  core::Deadline next_recovery_;
  core::Deadline phase_since_;
  core::Deadline whole_at_;
  core::Deadline in_touch_at_;
  bool is_stalled_ = false;
  // While it compares logs, and has heard enough of them only by their majority.
  std::optional<core::Deadline> majority_since_;
  LogPosition synced_{};
  core::Deadline synced_at_;
};

}  // namespace escrow::cluster
