// Reading and changing the cluster's record in etcd.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <utility>

#include "broker/cluster/ports.h"
#include "broker/core/base/refusal.h"

namespace escrow::cluster {

using Names = std::set<std::string>;

inline constexpr int kMaxMembers = 9;

// Of two logs, the one whose last batch is higher goes further.
inline std::pair<std::uint64_t, std::uint64_t> HeightOf(const peers::Mark& last) {
  return {last.epoch(), last.end()};
}

Names InSyncOf(const peers::Roster& roster);
void SetInSync(peers::Roster& roster, const Names& names);
const peers::Roster::Member* FindMember(const peers::Roster& roster, const std::string& name);
void PutMember(peers::Roster& roster, const peers::Roster::Member& member);

struct ClusterState {
  // The roster's leader holds the lease, or is known to be alive without it.
  bool has_leader = false;
  // The leader confirms work, so every in-sync node has shown that its disk is current.
  bool serves = false;
  std::size_t min_in_sync = 0;
};

// Changes the roster as an operator's TransferLeadership or RemoveNode asks.
core::Refusal Edit(const v1::Command& command, ClusterState now, peers::Roster& roster);

// The parts of the response that the roster has.
v1::GetClusterResponse Describe(const peers::Roster& roster);

}  // namespace escrow::cluster
