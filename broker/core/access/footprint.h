// Whose a transaction is and which topics it touches, which is what rights to it depend on.
#pragma once

#include <string>
#include <vector>

#include "broker/core/access/rights.h"
#include "broker/core/ports.h"
#include "broker/core/state/state.h"

namespace escrow::core {

struct Footprint {
  // An empty one could be anybody's.
  bool IsCoveredBy(const Rights& rights, Right right) const;

  // Empty for a plain send whose sender is not on record.
  std::string group;
  std::vector<std::string> topics;
};

// Leaves it empty for an id of which the broker knows nothing.
Refusal FindFootprint(const State& state, History& history, TransactionId id, Footprint& footprint);

// What a plain send's retry key is unique within. Services that share a topic do not share these.
std::string RetryScopeOf(const Principal& sender, const std::string& first_topic);

// For a retry topic, the topics that its group reads, of whose messages it has copies. Otherwise
// none.
std::vector<std::string> SourcesOfRetries(const State& state, absl::string_view topic);

}  // namespace escrow::core
