// A node that does not lead: it copies the leader's log, and forwards its clients' commands there.
#pragma once

#include <deque>
#include <optional>

#include "broker/cluster/forwarding/leader_forwarder.h"
#include "broker/cluster/node_context.h"
#include "broker/cluster/scrub/copies.h"

namespace escrow::cluster {

class Follower {
 public:
  explicit Follower(NodeContext& context) : context_(context) {}

  // The greeting's epoch has been promised. It replaces any leader before it.
  void Follow(LinkId link, const peers::Greeting& greeting);
  void OnMessage(peers::PeerMessage& message);
  // Saves the leader's roster, and then tells the leader so. On a full disk, that comes later.
  void Note(peers::Digest roster);
  void Disconnect(const std::string& reason);
  // Has its present leader replace the log, which cannot be mended.
  void CopyAnew();
  // Deletes the segments that the leader has deleted, without having replayed them.
  void GiveUpBefore(LogPosition start) {
    if (is_matched_) give_up_before_ = start;
  }

  void Step();
  // Sends what its clients have asked.
  void Flush();

  LinkId link() const { return link_; }
  bool has_leader() const { return link_ != LinkId::kNone; }
  std::uint64_t epoch() const { return greeting_.epoch(); }
  // Only while it has a leader, and has had a report from that.
  const std::optional<v1::GetClusterResponse>& report() const { return report_; }
  // Only while its log is matched with a leader's.
  std::optional<Copies> copies() const;

 private:
  void OnAppend(peers::Append& append);
  void Resync();
  // Hangs up if that cannot be saved.
  bool Distrust();
  void SendPosition();
  void Measure();
  void Write();
  void SendAck();
  void Replay();

  NodeContext& context_;
  LinkId link_ = LinkId::kNone;
  peers::Greeting greeting_;
  std::optional<LeaderForwarder> forwarder_;
  std::optional<v1::GetClusterResponse> report_;
  core::Deadline heard_at_;
  std::optional<peers::Digest> unsaved_roster_;

  // A greeting, rewind or reseed, which waits until the log is left alone.
  std::optional<peers::PeerMessage> resync_;
  // To the leader of this epoch, it claims to have no log.
  std::uint64_t disowned_in_ = 0;
  // The leader has found the log to be a beginning of its own.
  bool is_matched_ = false;
  std::deque<storage::CopiedBatches> unwritten_;
  bool is_writing_ = false;
  // The next of them waits for room on the disk.
  bool is_full_ = false;
  bool leader_is_short_ = false;
  core::Deadline next_measurement_;
  LogPosition durable_{};
  LogPosition committed_{};
  std::uint64_t round_ = 0;
  bool owes_ack_ = false;

  bool is_replaying_ = false;
  std::optional<LogPosition> give_up_before_;
  LogPosition replayed_{};
  core::Deadline next_replay_;
  LogPosition indexed_{};
  core::Deadline next_indexing_;
};

}  // namespace escrow::cluster
