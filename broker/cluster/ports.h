// What a node needs from its host, beyond what a runtime does: etcd, and links to the other nodes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "broker/runtime/options.h"
#include "broker/runtime/ports.h"
#include "escrow/v1/peers.pb.h"

namespace escrow::cluster {

namespace peers = v1::peers;

struct ScrubOptions {
  // Bytes a second. With 0, only what readers come upon is mended.
  std::uint64_t rate = 8 * kMiB;
  // The least time from the start of one pass over the log to the start of the next.
  core::Millis period = std::chrono::hours(24);
};

struct Options {
  runtime::Options runtime;
  // Holds the file CLUSTER.
  std::string directory;
  std::string name;
  // Where the other nodes reach this one.
  std::string address;
  std::size_t min_in_sync = 2;
  // A replica that is silent or behind for this long is dropped, and a silent leader is given up.
  core::Millis replica_timeout = std::chrono::seconds(2);
  ScrubOptions scrub;
};

// etcd, as two keys: the roster, and one that lives as long as the leader's lease.
class Registry {
 public:
  struct EtcdRequest {
    enum class Lease : std::uint8_t {
      // Ends this node's lease, if it has one, after the proposal is judged.
      kGiveUp,
      kKeep,
      // With a proposal, and gets the lease in the same step if that is taken, whoever has held it.
      // So whoever holds the lease has written the roster to get it.
      kTake,
    };
    Lease lease = Lease::kGiveUp;
    // Replaces the roster if that is still at `if_revision`, and as this node last read it: a
    // restored etcd gives out the same revisions again.
    std::optional<peers::Roster> proposal;
    std::int64_t if_revision = 0;
  };
  struct RosterSnapshot {
    // Rises with every write of the roster. 0 while there is none.
    std::int64_t revision = 0;
    peers::Roster roster;
    bool lease_held = false;
    // Whether the request's proposal was taken.
    bool applied = false;
  };

  virtual ~Registry() = default;

  // Blocks for a bounded time, in a job. The snapshot is linearizable, and includes the proposal if
  // that was taken. After an error, the proposal may have been taken, or may yet be at any later
  // time.
  virtual absl::StatusOr<RosterSnapshot> Run(const EtcdRequest& request) = 0;
};

enum class LinkId : std::uint64_t { kNone = 0 };

// Bulk is what must not hold up appends, acks and heartbeats, however much of it there is.
inline bool IsBulk(const peers::PeerMessage& message) {
  switch (message.kind_case()) {
    case peers::PeerMessage::kFetched:
    case peers::PeerMessage::kForward:
    case peers::PeerMessage::kReturned:
    // The leader reads nothing after it, so it must not pass the last commands.
    case peers::PeerMessage::kRefusal:
      return true;
    default:
      return false;
  }
}

// A link carries messages both ways until it closes; the last may be lost then. They keep their
// order, except that bulk may be overtaken by what is not bulk. Both ends have proved that they
// belong to the cluster. Ids are never used twice. None of these calls back.
class Links {
 public:
  virtual ~Links() = default;

  // Messages can be sent at once. Failure is reported as the link's closing.
  virtual LinkId Dial(const std::string& address) = 0;
  virtual void Send(LinkId link, peers::PeerMessage message) = 0;
  // Tries to deliver what has been sent. Nothing more of the link is reported.
  virtual void Close(LinkId link) = 0;
};

}  // namespace escrow::cluster
