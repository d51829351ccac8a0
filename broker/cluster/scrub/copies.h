// The other copies of the log, as a node's present role knows them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "broker/cluster/ports.h"
#include "common/extent.h"

namespace escrow::cluster {

// A role gives this only while the log is not being cut or replaced.
struct Copies {
  struct Peer {
    std::string name;
    // None unless its log has been matched with this node's.
    LinkId link = LinkId::kNone;
    // Their logs are the same up to here.
    LogPosition shares_until{};
  };
  // The epoch, and a follower's link. The log is cut only between two terms.
  using Term = std::pair<std::uint64_t, LinkId>;

  Term term;
  LogPosition committed{};
  // For a leader, every other member. For a follower, the leader.
  std::vector<Peer> peers;
  // Of a leader that serves: retention has given up the log before this.
  std::optional<LogPosition> floor;

  bool leads() const { return term.second == LinkId::kNone; }
};

}  // namespace escrow::cluster
