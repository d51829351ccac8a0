// Keeps a node's copy of the log whole, and helps its peers to keep theirs so.
#pragma once

#include <map>
#include <string>

#include "broker/cluster/scrub/audit.h"
#include "broker/cluster/scrub/mender.h"
#include "broker/cluster/scrub/patrol.h"

namespace escrow::cluster {

// It runs one short job at a time, and starts the next only in Step(). So whoever waits for the log
// to be left alone gets a turn between any two.
class Scrubber {
 public:
  explicit Scrubber(NodeContext& context) : context_(context) {}

  // For every message on a link of the node's present role.
  void OnMessage(LinkId link, peers::PeerMessage& message);
  // Spares most of the node's steps the making of Copies.
  bool IsDue() const;

  // What a follower has to do about a part of its log that cannot be fetched.
  struct Remedy {
    // The leader has deleted the log before this, so nobody needs that part.
    std::optional<LogPosition> give_up_before;
    bool copy_anew = false;
  };
  Remedy Step(const Copies& copies);

 private:
  struct Neighbour {
    std::string name;
    peers::Health health;
    // What it was last told, serialized.
    std::optional<std::string> told;
    // A later request replaces one that still waits.
    std::optional<peers::Fetch> request;

    // Of a leader. By its last word, it needs a part of the log that is before this node's start.
    bool has_longer_head = false;
    // It has deleted what this node's replay waits for, in a segment that this node has to keep.
    bool has_left_dead_end = false;
    // While either is so.
    std::optional<Audit> audit;
  };

  void Tell(const Copies& copies);
  void Serve(LinkId link, const peers::Fetch& request);
  Remedy FindRemedy(const Copies& copies);
  bool is_busy() const { return is_serving_ || mender_.is_busy() || patrol_.is_busy(); }

  NodeContext& context_;
  Mender mender_{context_};
  Patrol patrol_{context_, mender_};
  std::map<LinkId, Neighbour> neighbours_;
  core::Deadline next_step_;
  bool is_serving_ = false;
};

}  // namespace escrow::cluster
