// Whether a candidate's log has all that was committed, judged by where the in-sync logs end.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "broker/cluster/roster.h"

namespace escrow::cluster {

// By node.
using Positions = std::map<std::string, peers::Position>;

struct LogComparison {
  enum class Verdict : std::uint8_t {
    kTooFewHeard,
    // The log of `furthest` goes further.
    kBehind,
    // It has all, unless a majority of the in-sync nodes have been given older disks.
    kCurrentByMajority,
    // It has all, if any in-sync node has.
    kCurrent,
  };

  bool is_current() const { return verdict >= Verdict::kCurrentByMajority; }

  Verdict verdict = Verdict::kTooFewHeard;
  std::string furthest;
};

// `heard` includes the candidate. Nodes that are not in sync do not count. `has_lost_end` is of
// the candidate.
LogComparison CompareLogs(const std::string& candidate, const Positions& heard,
                          const Names& in_sync, bool has_lost_end);

// Why such a node does not lead.
std::string ExplainLostEnd(const std::string& node);

}  // namespace escrow::cluster
