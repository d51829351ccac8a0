// Tells a roster that follows from an earlier one from one that a restored etcd has put in its
// place. Revisions and epochs cannot: after a restore, they rise through the same numbers again.
#pragma once

#include "broker/cluster/ports.h"

namespace escrow::cluster {

inline constexpr int kStampsKept = 256;

// For one more write of the roster. `stamp` is random.
void Extend(peers::Lineage& lineage, std::uint64_t stamp);

// How many recoveries it has behind it. Each begins a lineage that is later than all before.
std::uint64_t RecoveriesOf(const peers::Lineage& lineage);
peers::Lineage LineageOfRecovery(std::uint64_t number);

// Whether both still have the write with this serial, and it is not the same.
bool DifferAt(const peers::Lineage& one, const peers::Lineage& other, std::uint64_t serial);
// Also if they are equal, or too far apart to tell.
bool Descends(const peers::Lineage& later, const peers::Lineage& earlier);
// Whether a node that knows `own` may follow a leader that knows `leaders`.
bool MayFollow(const peers::Lineage& own, const peers::Lineage& leaders);

peers::Digest DigestOf(const peers::Roster& roster);

}  // namespace escrow::cluster
