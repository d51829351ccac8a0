// The leader's link to one follower: it makes that one's log a copy of its own, and keeps it so.
#pragma once

#include <optional>
#include <string>

#include "broker/cluster/forwarding/forwarded_sessions.h"
#include "broker/cluster/node_context.h"
#include "broker/runtime/group_commit.h"

namespace escrow::cluster {

// How far the leader is.
struct Progress {
  // While this is false, no follower's log is changed.
  bool leads = false;
  LogPosition durable{};
  // 0 until a batch of this epoch is committed.
  LogPosition committed{};
  std::uint64_t round = 0;
  bool short_of_disk = false;
  // Null until it serves. It has the batch after `durable`, while that is being written.
  const runtime::GroupCommit* commits = nullptr;
};

class FollowerReplicator {
 public:
  FollowerReplicator(NodeContext& context, const Progress& progress, peers::Greeting greeting);

  // Empty for a node that is off the roster.
  void SetAddress(const std::string& address);
  // It is not waited for, unless it answers.
  void PresumeDead() { kept_up_at_.reset(); }
  void OnMessage(peers::PeerMessage& message);
  void Disconnect(const std::string& reason);

  void Step();
  void Heartbeat(const v1::GetClusterResponse& report);

  LinkId link() const { return link_; }
  bool is_connected() const { return heard_at_.has_value(); }
  // Its log is known to be a beginning of the leader's, and it has told how far that goes.
  bool is_matched() const { return sent_ && disk_; }
  // What the follower said on its present link, before its log was touched.
  const std::optional<peers::Position>& first_position() const { return first_position_; }
  // These start from 0 on each link, since the follower may be back with an older disk. It may
  // have synced a batch that the leader has not yet.
  LogPosition acked() const { return acked_; }
  std::uint64_t acked_round() const { return acked_round_; }
  // It has the leader's roster on its disk, and so would notice an etcd that went back from that.
  bool knows_roster() const { return noted_ >= context_.identity.lineage().serial(); }
  // As last reported on its present link, if at all.
  const std::optional<peers::Ack::Disk>& disk() const { return disk_; }
  // Whether, within this time, it has had all that the leader had.
  bool HasKeptUp(core::Millis within) const;

 private:
  void Dial();
  void SendDigest();
  void Match(const peers::Position& position);
  void ResumeOrResync(const peers::Position& position,
                      const std::optional<storage::BatchHeader>& last);
  void SendBatches();
  void SendAppend(std::optional<storage::CopiedBatches> copy);
  void TrackLag();

  NodeContext& context_;
  const Progress& progress_;
  const peers::Greeting greeting_;
  std::string address_;
  std::string last_disconnect_reason_;

  LinkId link_ = LinkId::kNone;
  std::optional<ForwardedSessions> forwarded_;
  core::Deadline dialled_at_;
  std::optional<core::Deadline> heard_at_;
  std::optional<peers::Position> first_position_;
  std::optional<peers::Position> unmatched_;
  // Set once the logs match.
  std::optional<LogPosition> sent_;
  std::uint64_t sent_round_ = 0;
  bool is_reading_ = false;
  // What is to be sent next is being mended, and the log's settlements stood at this.
  std::optional<std::uint64_t> mending_since_;
  LogPosition acked_{};
  std::uint64_t acked_round_ = 0;
  // Serials of the roster.
  std::uint64_t told_ = 0;
  std::uint64_t noted_ = 0;
  std::optional<peers::Ack::Disk> disk_;

  // It has all that the leader had at `kept_up_at_`; and the leader had `target_` at `target_at_`.
  std::optional<core::Deadline> kept_up_at_;
  LogPosition target_{};
  core::Deadline target_at_;
};

}  // namespace escrow::cluster
