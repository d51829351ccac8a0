// How a roster is made where etcd has none to believe. The nodes report what they have in the
// roster's place, and an operator has the cluster founded or recovered on that.
#pragma once

#include "broker/cluster/roster.h"

namespace escrow::cluster {

using Entry = peers::RollCall::Entry;

inline bool HasBeenMember(const peers::Identity& identity) {
  return identity.cluster_id() != 0 && !identity.founding();
}

// Whether it is recorded as it is. A node that has nothing to tell is when it has no entry.
bool IsRecorded(const peers::RollCall& call, const Entry& entry);
// Tells whether that has changed the roll call.
bool Record(peers::RollCall& call, const Entry& entry);

bool HasMembers(const peers::RollCall& call);
// Whether two logs were written under rosters of which neither follows from the other, so that
// each may hold confirmed work that the other lacks.
bool HasForked(const peers::RollCall& call);

// Makes the first roster, on the log of the node that brings data, or else on that of `asked`.
core::Refusal Found(const peers::RollCall& call, const Entry& asked, std::uint64_t cluster_id,
                    peers::Roster& roster);

// Has the nodes halt and report where their logs end, unless one is missing that `without` does
// not name.
core::Refusal BeginRecovery(const Names& without, std::size_t min_in_sync, peers::RollCall& call);
// What keeps the recovery from beginning, or from ending once it has begun.
core::Refusal FindObstacle(const peers::RollCall& call, std::size_t min_in_sync);
// The new roster, once all have halted. The nodes with the highest log are in sync.
std::optional<peers::Roster> EndRecovery(const peers::RollCall& call, std::size_t min_in_sync);

}  // namespace escrow::cluster
